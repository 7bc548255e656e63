#include "loaders/tables/records.hpp"

#include <csv.h>

#include <algorithm>
#include <exception>
#include <new>

#include <fmt/core.h>
#include <lamina/error.hpp>
#include "core/interruption.hpp"
#include "core/limits.hpp"
#include "loaders/names.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

/// With its line break, which is LF, CRLF or CR.
std::string_view first_line(std::string_view text) {
  std::size_t end =
      std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  if (text.substr(end).starts_with("\r\n")) ++end;
  return text.substr(0, end + 1);
}

void check_column_count(Index cells, Index line) {
  if (cells <= limits::table_columns) return;
  throw InputError(fmt::format("line {}: past the limit of {} columns; give fewer", line,
                               limits::table_columns));
}

/// Gives libcsv a line at a time, to learn where each row starts.
class Parser {
 public:
  enum class Row { taken, wrong, unfinished };

  Parser(const Dialect& dialect, TextPlace place, Records& records)
      : dialect_(dialect), place_(place), records_(records) {
    start();
  }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser() { csv_free(&parser_); }

  /// Takes one row, which may span lines, off the front of `text`, and advances `line`. It takes
  /// nothing of a row that has a wrong double quote, or whose end is still to come.
  Row take_row(std::string_view& text, Index& line) {
    std::string_view rest = text;
    Index next_line = row_line_ = line;
    in_row_ = true;
    bool is_right = true;
    while (is_right && in_row_) {
      const std::string_view part = first_line(rest);
      feed(part);
      rest.remove_prefix(part.size());
      ++next_line;
      is_right = is_sound();
      if (is_right && rest.empty()) {
        if (in_row_ && place_.is_open_ended && dialect_.cells_span_lines) {
          records_.abandon_row();
          return Row::unfinished;
        }
        csv_fini(&parser_, on_cell, on_row, this);
        is_right = is_sound();
        in_row_ = false;
      }
      is_right = is_right && (dialect_.cells_span_lines || !in_row_);
    }
    if (!is_right) {
      records_.abandon_row();
      csv_free(&parser_);
      start();
      return Row::wrong;
    }
    text = rest;
    line = next_line;
    return Row::taken;
  }

 private:
  void feed(std::string_view line) {
    std::string spaced;
    if (dialect_.merges_separators) {
      std::ranges::replace_copy(line, std::back_inserter(spaced), '\t', ' ');
      line = spaced;
    }
    csv_parse(&parser_, line.data(), line.size(), on_cell, on_row, this);
  }

  void start() {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    csv_set_delim(&parser_, dialect_.separator);
    csv_set_blk_size(&parser_, std::size_t{1} << 20);
    cells_in_row_ = 0;
  }

  bool is_sound() {
    if (failure_) std::rethrow_exception(failure_);
    const int status = csv_error(&parser_);
    if (status != CSV_SUCCESS && status != CSV_EPARSE) throw std::bad_alloc();
    return status == CSV_SUCCESS;
  }

  /// No exception may pass through libcsv.
  template <class Action>
  static void call(void* self, const Action& action) noexcept {
    Parser& parser = *static_cast<Parser*>(self);
    try {
      if (!parser.failure_) action(parser);
    } catch (...) {
      parser.failure_ = std::current_exception();
    }
  }
  static void on_cell(void* text, std::size_t size, void* self) {
    call(self, [&](Parser& parser) {
      if (text == nullptr && parser.dialect_.merges_separators) return;
      check_column_count(++parser.cells_in_row_, parser.row_line_);
      parser.is_written_ = text != nullptr;
      parser.records_.add_cell({static_cast<char*>(text), size});
    });
  }
  static void on_row(int /*line_break*/, void* self) {
    call(self, [](Parser& parser) {
      const bool is_one_cell = parser.cells_in_row_ == 1 && parser.is_written_;
      const bool is_first = parser.records_.size() == 0 && parser.place_.first_line == 1;
      parser.records_.end_row(parser.row_line_,
                              parser.dialect_.keeps_empty_cell && is_one_cell && !is_first);
      parser.in_row_ = false;
      parser.cells_in_row_ = 0;
    });
  }

  csv_parser parser_{};
  Dialect dialect_;
  TextPlace place_;
  Records& records_;
  Index row_line_ = 0;
  Index cells_in_row_ = 0;
  bool in_row_ = false;
  bool is_written_ = false;  ///< whether the last cell had text or quotes
  std::exception_ptr failure_;
};

/// Takes the quoted cell that `text` starts with, which ends at the first double quote before a
/// separator. Those inside it may be doubled, escaped with a backslash, or bare.
std::optional<std::string> take_quoted(std::string_view& text, char separator) {
  std::string cell;
  for (std::size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '\t' && separator == '\t') break;
    const std::string_view pair = text.substr(at, 2);
    if (pair == "\"\"" || pair == "\\\"") {
      ++at;
    } else if (text[at] == '"') {
      const std::size_t next = separator == ' ' ? at + 1 : text.find_first_not_of(' ', at + 1);
      if (next >= text.size() || text[next] == separator) {
        text.remove_prefix(std::min(next, text.size()));
        return cell;
      }
    }
    cell += text[at];
  }
  return std::nullopt;
}

/// For a line that libcsv refuses, such as one with 27" in a cell. Returns false if a cell starts
/// with the line's last double quote, as in a file that is cut short. Between tabs that is text
/// too.
bool add_loose_row(std::string_view text, Index line, const Dialect& dialect, Records& records) {
  const char separator = dialect.separator;
  while (text.ends_with('\n') || text.ends_with('\r')) text.remove_suffix(1);
  bool may_be_closed = true;  // so that no line is searched to its end twice
  for (Index cells = 1;; ++cells) {
    check_column_count(cells, line);
    while (text.starts_with(' ') && (separator != ' ' || dialect.merges_separators)) {
      text.remove_prefix(1);
    }
    std::optional<std::string> cell;
    if (text.starts_with('"')) {
      if (separator != '\t' && text.find('"', 1) == std::string_view::npos) return false;
      if (may_be_closed) cell = take_quoted(text, separator);
      may_be_closed = cell || separator == '\t';
    }
    const std::size_t end = std::min(text.find(separator), text.size());
    records.add_cell(cell ? *cell : text.substr(0, end));
    if (end == text.size()) break;
    text.remove_prefix(end + 1);
  }
  records.end_row(line);
  return true;
}

std::string in_csv_quotes(std::string_view text) {
  std::string cell(csv_write(nullptr, 0, text.data(), text.size()), '\0');
  csv_write(cell.data(), cell.size(), text.data(), text.size());
  return cell;
}

}  // namespace

std::string_view Records::cell(Index row, Index column) const {
  if (column >= width(row)) return {};
  const Index at = first_cells_[row] + column;
  return std::string_view(text_).substr(cell_starts_[at], cell_starts_[at + 1] - cell_starts_[at]);
}

std::string_view Records::written(Index row, Index column) const {
  if (column >= width(row)) return {};
  const std::size_t at = first_cells_[row] + column;
  const auto found =
      std::ranges::lower_bound(written_, at, {}, [](const auto& one) { return one.first; });
  if (found == written_.end() || found->first != at) return cell(row, column);
  return found->second;
}

std::optional<Index> Records::row_on(Index line) const {
  const auto found = std::ranges::lower_bound(lines_, line);
  if (found == lines_.end() || *found != line) return std::nullopt;
  return found - lines_.begin();
}

void Records::add_cell(std::string_view text) {
  const std::string_view whole = std::exchange(text, trimmed(text));
  if (whole.size() != text.size() || text.find('\r') != std::string_view::npos) {
    written_.emplace_back(cell_starts_.size() - 1, whole);
  }
  // A line break inside a cell is the same whichever system saved it.
  for (std::size_t at = text.find('\r'); at != std::string_view::npos; at = text.find('\r')) {
    text_.append(text.substr(0, at)).append(text.substr(at).starts_with("\r\n") ? "" : "\n");
    text.remove_prefix(at + 1);
  }
  text_ += text;
  cell_starts_.push_back(text_.size());
}

void Records::end_row(Index line, bool keeps_empty) {
  if (!keeps_empty && cell_starts_[first_cells_.back()] == text_.size()) {
    abandon_row();
    return;
  }
  first_cells_.push_back(cell_starts_.size() - 1);
  lines_.push_back(line);
}

void Records::abandon_row() {
  cell_starts_.resize(first_cells_.back() + 1);
  text_.resize(cell_starts_.back());
  while (!written_.empty() && written_.back().first >= first_cells_.back()) written_.pop_back();
}

ParsedText parse_records(std::string_view text, const Dialect& dialect, Index most_rows,
                         TextPlace place) {
  ParsedText result;
  Parser parser(dialect, place, result.records);
  const std::size_t size = text.size();
  Index line = place.first_line;
  while (!text.empty() && result.records.size() < most_rows) {
    allow_interruption();
    const Parser::Row row = parser.take_row(text, line);
    if (row == Parser::Row::taken) continue;
    if (row == Parser::Row::unfinished) break;
    const std::string_view loose = first_line(text);
    if (!add_loose_row(loose, line, dialect, result.records)) {
      result.bad_line = line;
      break;
    }
    result.loose_lines.push_back(line++);
    text.remove_prefix(loose.size());
  }
  result.bytes = size - text.size();
  result.next_line = line;
  return result;
}

std::string text_cell(std::string_view text) {
  constexpr std::string_view formula_starts = "=+-@";
  const std::string_view start = trimmed(text);
  const bool is_negative_number =
      text.size() > 1 && text[0] == '-' && text.find_first_not_of("0123456789.", 1) == text.npos;
  const bool is_formula =
      !start.empty() && formula_starts.find(start[0]) != text.npos && !is_negative_number;
  std::string safe(is_formula ? "'" : "");
  safe += text;
  return in_csv_quotes(safe);
}

std::string text_or_number_cell(std::string_view text) {
  return is_number(trimmed(text)) ? in_csv_quotes(text) : text_cell(text);
}

}  // namespace lamina
