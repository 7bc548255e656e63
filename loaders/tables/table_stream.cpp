#include "loaders/tables/table_stream.hpp"

#include <fmt/core.h>

#include <utility>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina {
namespace {

/// In UTF-16, the byte of a line break may be half of any character.
bool can_be_cut_into_lines(std::string_view start) {
  return !start.starts_with("\xff\xfe") && !start.starts_with("\xfe\xff") &&
         start.find('\0') == std::string_view::npos;
}

}  // namespace

TableStream::TableStream(std::istream& stream, const TableOptions& options,
                         const std::vector<std::string>& expected, const TablePreprocessing& model)
    : lines_(stream), decoder_(options, &model) {
  const TableOptions rules = rules_for(options, &model);
  const std::string start = lines_.next(limits::streamed_row_bytes);
  if (can_be_cut_into_lines(start)) {
    add_lines(start, 1);
  } else {
    unread_ = {decoder_.decode(lines_.rest(start))};
  }
  while (unread_.is_open_ended) {
    const std::optional<ParsedText> read = start_without_rows(unread_.text, rules, expected, model);
    if (!read) break;
    wait_for_row(read->next_line, read->bytes < unread_.text.size());
  }
  sheet_.emplace(unread_, options, expected, &model);
  drop_read_text();
}

bool TableStream::advance() {
  if (!unread_.is_open_ended) return false;
  wait_for_row(sheet().next_line(), !unread_.text.empty());
  sheet_.value().go_on(unread_);
  drop_read_text();
  return true;
}

void TableStream::wait_for_row(Index line, bool is_in_quotes) {
  // Only a double quote can end a row that is unfinished, so it is not parsed again without one.
  std::size_t searched = 0;
  do {
    searched = unread_.text.size();
    add_lines(lines_.next(limits::streamed_row_bytes), line);
  } while (is_in_quotes && unread_.is_open_ended &&
           unread_.text.find('"', searched) == std::string::npos);
}

void TableStream::add_lines(std::string_view bytes, Index line) {
  if (unread_.text.size() + bytes.size() >= limits::streamed_row_bytes) {
    throw InputError(
        fmt::format("line {}: the row is past the limit of {} for a stream; close any double quote "
                    "that it opens",
                    line, format_bytes(limits::streamed_row_bytes)));
  }
  unread_.is_open_ended = bytes.ends_with('\n') || bytes.ends_with('\r');
  const std::string text = decoder_.decode(bytes);
  // A line is answered at its CR, so the LF of a CRLF may come with the next.
  const bool ends_earlier_line = std::exchange(ends_with_return_, false) && text.starts_with('\n');
  unread_.text.append(text, ends_earlier_line ? 1 : 0);
}

void TableStream::drop_read_text() {
  const std::size_t bytes = sheet().bytes_read();
  ends_with_return_ = bytes == unread_.text.size() && unread_.text.ends_with('\r');
  unread_.text.erase(0, bytes);
}

}  // namespace lamina
