#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

/// Rows of text cells, of any lengths, without the spaces around a cell and without empty rows.
class Records {
 public:
  [[nodiscard]] Index size() const { return std::ssize(lines_); }
  [[nodiscard]] Index width(Index row) const { return first_cells_[row + 1] - first_cells_[row]; }
  /// Empty past the end of the row.
  [[nodiscard]] std::string_view cell(Index row, Index column) const;
  /// The same, with the spaces inside its quotes and its own kind of line break.
  [[nodiscard]] std::string_view written(Index row, Index column) const;
  /// The row that starts on that line.
  [[nodiscard]] std::optional<Index> row_on(Index line) const;
  /// Where the row starts in its file, from 1.
  [[nodiscard]] Index line(Index row) const { return lines_[row]; }
  template <class Predicate>
  [[nodiscard]] Index count_cells(Index row, const Predicate& predicate) const {
    Index count = 0;
    for (Index column = 0; column < width(row); ++column) {
      if (predicate(cell(row, column))) ++count;
    }
    return count;
  }

  void add_cell(std::string_view text);
  void end_row(Index line, bool keeps_empty = false);
  /// Forgets the cells that were added since the last row ended.
  void abandon_row();

 private:
  std::string text_;
  std::vector<std::uint32_t> cell_starts_{0};
  std::vector<std::uint32_t> first_cells_{0};
  std::vector<Index> lines_;
  /// Only the cells that were written otherwise than `text_` has them, by their place among all.
  std::vector<std::pair<std::size_t, std::string>> written_;
};

struct Dialect {
  char separator = ',';
  /// Several spaces or tabs in a row are one separator, as in columns that are lined up.
  bool merges_separators = false;
  /// Otherwise a quote that is still open at the end of its line is text.
  bool cells_span_lines = true;
  /// A line of `""` is a row, as in a table of one column. It cannot be the first.
  bool keeps_empty_cell = false;
};

struct ParsedText {
  Records records;
  /// The lines whose double quotes do not follow the rules of CSV, and are read as text.
  std::vector<Index> loose_lines;
  /// Where a double quote that is never closed stopped the parser.
  std::optional<Index> bad_line;
  /// How far the text was read.
  std::size_t bytes = 0;
  Index next_line = 1;
};

/// Where some whole lines stand in their table.
struct TextPlace {
  Index first_line = 1;
  /// More may follow, so a row whose quoted cell is still open at the end is left unread.
  bool is_open_ended = false;
};

/// Stops after `most_rows`.
[[nodiscard]] ParsedText parse_records(std::string_view text, const Dialect& dialect,
                                       Index most_rows, TextPlace place = {});

/// One cell for a spreadsheet, in double quotes. It stays text, even if it looks like a formula.
[[nodiscard]] std::string text_cell(std::string_view text);
/// The same for a cell of a table, in which a number keeps its sign however it is written.
[[nodiscard]] std::string text_or_number_cell(std::string_view text);

}  // namespace lamina
