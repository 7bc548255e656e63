#include "loaders/tables/table_stream.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina {
namespace {

constexpr std::size_t streamed_row_bytes = 16 * limits::mebibyte;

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
  const std::string start = lines_.next(streamed_row_bytes);
  if (can_be_cut_into_lines(start)) {
    add_lines(start);
  } else {
    unread_ = {decoder_.decode(lines_.rest(start))};
  }
  while (unread_.is_open_ended && !has_reached_rows(unread_.text, rules, expected, model)) {
    add_lines(lines_.next(streamed_row_bytes));
  }
  sheet_.emplace(unread_, options, expected, &model);
  drop_read_text();
}

bool TableStream::advance() {
  if (!unread_.is_open_ended) return false;
  // Only a double quote can end a row that is unfinished, so it is not parsed again without one.
  const bool is_in_quotes = !unread_.text.empty();
  std::size_t searched = 0;
  do {
    searched = unread_.text.size();
    add_lines(lines_.next(streamed_row_bytes));
  } while (is_in_quotes && unread_.is_open_ended &&
           unread_.text.find('"', searched) == std::string::npos);
  sheet_.value().go_on(unread_);
  drop_read_text();
  return true;
}

void TableStream::add_lines(std::string_view bytes) {
  if (unread_.text.size() + bytes.size() >= streamed_row_bytes) {
    throw InputError(
        fmt::format("line {}: the row is past the limit of {} for a stream; close any double quote "
                    "that it opens",
                    sheet_ ? sheet_->next_line() : 1, format_bytes(streamed_row_bytes)));
  }
  unread_.is_open_ended = bytes.ends_with('\n') || bytes.ends_with('\r');
  // A line is answered at its CR, so the LF of a CRLF may come with the next.
  if (ends_with_return_ && bytes.starts_with('\n')) bytes.remove_prefix(1);
  ends_with_return_ = false;
  unread_.text += decoder_.decode(bytes);
}

void TableStream::drop_read_text() {
  const std::size_t bytes = sheet().bytes_read();
  ends_with_return_ = bytes == unread_.text.size() && unread_.text.ends_with('\r');
  unread_.text.erase(0, bytes);
}

}  // namespace lamina
