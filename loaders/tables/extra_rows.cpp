#include "loaders/tables/extra_rows.hpp"

#include <algorithm>
#include <cmath>

#include "loaders/tables/dialect.hpp"
#include "loaders/tables/number.hpp"
#include "loaders/tables/totals.hpp"

namespace lamina {
namespace {

constexpr Index most_headings = 3;

/// For each column of a grid, how a model takes it, or null.
using KnownColumns = std::vector<const ColumnEncoding*>;

bool repeats_header(const Grid& grid, Index row) {
  Index others = 0;
  for (Index column = 0; column < grid.columns(); ++column) {
    // A column without a heading, or with another's, has a name that the file lacks.
    if (grid.text(row, column) != grid.names()[column] && 4 * ++others > grid.columns()) {
      return false;
    }
  }
  return std::ranges::none_of(grid.names(), is_number);
}

/// A comment, a source below the table, or the heading of a section: text with nothing beside it.
bool is_note(const Grid& grid, Index row, bool is_below_table) {
  const std::string_view first = grid.text(row, 0);
  if (grid.columns() < 2 || is_missing_marker(first) || is_number(first)) return false;
  if (first.starts_with('#') && grid.is_ragged(row)) return true;
  for (Index column = 1; column < grid.columns(); ++column) {
    if (!grid.text(row, column).empty()) return false;
  }
  if (grid.is_ragged(row)) return is_below_table || grid.columns() > 2;
  return is_below_table && grid.columns() > 2 && std::ranges::count(first, ' ') > 0;
}

/// What the rows below one hold in a column.
struct CellsBelow {
  Index filled = 0;
  Index numbers = 0;
  bool repeat_it = false;

  CellsBelow(const Grid& grid, Index top, Index column) {
    for (Index row = top + 1; row < std::min(grid.rows(), top + sample_rows); ++row) {
      const std::string_view text = grid.text(row, column);
      if (is_missing_marker(text)) continue;
      ++filled;
      numbers += is_number(text) ? 1 : 0;
      repeat_it = repeat_it || text == grid.text(top, column);
    }
  }
};

/// Units or a second heading: words above numbers, and nothing that an example would hold.
bool describes_columns(const Grid& grid, Index row, const KnownColumns& known = {}) {
  Index words_over_numbers = 0;
  Index ones = 0;  // the unit of a ratio
  for (Index column = 0; column < grid.columns(); ++column) {
    const std::string_view text = grid.text(row, column);
    const bool is_underline = text.size() > 2 && text.find_first_not_of("-=:") == text.npos;
    ones += text == "1" ? 1 : 0;
    if (text == "1" || (is_missing_marker(text) && !(is_underline && row == 0))) continue;
    const bool starts_as_number = text[0] >= '0' && text[0] <= '9' && !text.starts_with("1/") &&
                                  !text.starts_with("1000") && !text.starts_with("10^");
    if (is_number(text) || is_infinity(text) || starts_as_number) return false;
    const CellsBelow below(grid, row, column);
    if (below.repeat_it) return false;
    const bool awaits_numbers =
        below.filled == 0 && !known.empty() && known[column] != nullptr && known[column]->scaling;
    if (awaits_numbers || (below.numbers > 0 && 2 * below.numbers >= below.filled))
      ++words_over_numbers;
  }
  return words_over_numbers > ones;
}

/// Whether an example could have the text in that column, for all that the model knows.
bool is_known_text(const ColumnEncoding* column, std::string_view text) {
  return column != nullptr && (column->text || std::ranges::count(column->categories, text) > 0);
}

bool has_word_for_totals(const Grid& grid, Index row, const KnownColumns& known) {
  Index first = 0;
  while (first + 1 < grid.columns() && grid.text(row, first).empty()) ++first;
  const std::string_view word = grid.text(row, first);
  bool has_empty_cell = first > 0;
  for (Index column = first; column < grid.columns(); ++column) {
    has_empty_cell = has_empty_cell || grid.text(row, column).empty();
  }
  return is_named_as_totals(word, has_empty_cell) && !is_known_text(known[first], word);
}

}  // namespace

std::vector<ExtraRow> find_extra_rows(const Grid& grid) {
  std::vector<ExtraRow> found;
  Index first = 0;
  for (; first < std::min(grid.rows(), most_headings) && describes_columns(grid, first); ++first) {
    found.push_back({first, units_or_headings});
  }
  Index end = grid.rows();
  for (; end > first + 1 && is_note(grid, end - 1, true); --end) {
    found.push_back({end - 1, "a note"});
  }
  std::vector<Index> rest;
  for (Index row = first; row < end; ++row) {
    if (grid.columns() > 1 && repeats_header(grid, row)) {
      found.push_back({row, "the header again"});
    } else if (is_note(grid, row, false)) {
      found.push_back({row, "a note"});
    } else {
      rest.push_back(row);
    }
  }
  for (const Index row : rows_of_totals(grid, rest)) found.push_back({row, "totals or averages"});
  std::ranges::sort(found, {}, &ExtraRow::row);
  return found;
}

std::vector<ExtraRow> find_extra_rows_in_stream(const Grid& grid, const TablePreprocessing& model,
                                                Index unit_rows) {
  KnownColumns known(grid.columns());
  for (const ColumnEncoding& encoding : model.columns) {
    if (const auto column = grid.find(encoding.name)) known[*column] = &encoding;
  }
  std::vector<ExtraRow> found;
  for (Index row = 0; row < grid.rows(); ++row) {
    const bool is_at_top = grid.row_in_file(row) == unit_rows && unit_rows < most_headings;
    if (is_at_top && describes_columns(grid, row, known)) {
      found.push_back({row, units_or_headings});
      ++unit_rows;
    } else if (grid.columns() > 1 && repeats_header(grid, row)) {
      found.push_back({row, "the header again"});
    } else if (is_note(grid, row, false) ||
               (is_note(grid, row, true) && !is_known_text(known[0], grid.text(row, 0)))) {
      found.push_back({row, "a note"});
    } else if (has_word_for_totals(grid, row, known)) {
      found.push_back({row, "totals or averages"});
    }
  }
  return found;
}

}  // namespace lamina
