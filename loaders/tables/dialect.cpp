#include "loaders/tables/dialect.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

/// The rows that have the commonest width above 1, counted from the first of them that has no
/// number. Decimal commas cut rows evenly too, but they do not cut the header.
Index even_rows_with_header(const Records& records) {
  std::map<Index, Index> rows_of_width;
  for (Index row = 0; row < records.size(); ++row) {
    const Index width = records.width(row);
    if (width == 1) continue;
    if (rows_of_width.contains(width) || records.count_cells(row, is_number) * 2 <= width) {
      ++rows_of_width[width];
    }
  }
  Index most = 0;
  for (const auto& item : rows_of_width) most = std::max(most, item.second);
  return most;
}

/// Those of the usual width, unless that is 1.
Index even_rows(const Records& records) {
  const Index width = usual_width(records, 0);
  Index count = 0;
  for (Index row = 0; row < records.size(); ++row) count += records.width(row) == width ? 1 : 0;
  return width > 1 ? count : 0;
}

Records sample_of(std::string_view text, const Dialect& dialect) {
  return parse_records(text, dialect, sample_rows).records;
}

Dialect with_spaces(std::string_view text) {
  const Dialect single{.separator = ' '};
  const Dialect aligned{.separator = ' ', .merges_separators = true};
  return even_rows(sample_of(text, aligned)) >= even_rows(sample_of(text, single)) ? aligned
                                                                                   : single;
}

/// Any text has spaces, so they part columns only if nearly all rows agree, and hold a number.
bool is_parted_by_spaces(std::string_view text) {
  const Records records = sample_of(text, with_spaces(text));
  return records.size() > 1 && records.width(0) > 1 &&
         10 * (even_rows(records) + 1) >= 9 * records.size() &&
         records.count_cells(records.size() - 1, is_number) > 0 && even_rows(records) > 0;
}

/// Some files line their numbers up with spaces, and put a tab only before a last column of text.
bool starts_with_lined_up_numbers(std::string_view text) {
  const Records records = sample_of(text, {'\t'});
  const std::string_view cell = records.cell(records.size() - 1, 0);
  return cell.find("  ") != std::string_view::npos &&
         cell.find_first_not_of("0123456789.-? ") == std::string_view::npos;
}

}  // namespace

Dialect find_dialect(std::string_view text, const std::optional<std::string>& separator) {
  if (separator) return *separator == " " ? with_spaces(text) : Dialect{separator->at(0)};
  char best = ',';
  std::tuple<Index, Index, Index> best_score{};
  // Ties go to the earlier, because a comma is the likeliest of these to be part of a cell.
  for (const char candidate : {'\t', ';', ',', '|'}) {
    const Records records = sample_of(text, {candidate});
    const Index headed = even_rows_with_header(records);
    const std::tuple score(4 * headed >= records.size() ? headed : 0, even_rows(records), headed);
    if (score > best_score) {
      best = candidate;
      best_score = score;
    }
  }
  const bool parts_rows = std::get<0>(best_score) > 0 || std::get<1>(best_score) > 0;
  const bool may_be_spaces = !parts_rows || (best == '\t' && starts_with_lined_up_numbers(text));
  return may_be_spaces && is_parted_by_spaces(text) ? with_spaces(text) : Dialect{best};
}

Index usual_width(const Records& records, Index first) {
  std::map<Index, Index> rows_of_width;
  for (Index row = first; row < records.size(); ++row) ++rows_of_width[records.width(row)];
  std::pair<Index, Index> best{};
  for (const auto& [width, rows] : rows_of_width) best = std::max(best, {rows, width});
  return best.second;
}

std::vector<Index> rows_that_hide_rows(const Records& records, char separator) {
  std::vector<Index> rows;
  for (Index row = 0; row < records.size(); ++row) {
    const bool is_one_line =
        row + 1 < records.size() && records.line(row + 1) == records.line(row) + 1;
    if (is_one_line) continue;
    const auto holds_rows = [&](std::string_view cell) {
      const Index separators = std::ranges::count(cell, separator);
      return separators > 0 &&
             separators == std::ranges::count(cell, '\n') * (records.width(row) - 1);
    };
    if (records.count_cells(row, holds_rows) > 0) rows.push_back(row);
  }
  return rows;
}

}  // namespace lamina
