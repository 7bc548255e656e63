#include "loaders/tables/label_columns.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "loaders/tables/labelled_table.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

std::vector<double> column_of_numbers(const Sheet& sheet, Index column, CellNotes& notes) {
  std::vector<double> values(sheet.rows());
  for (Index row = 0; row < sheet.rows(); ++row) {
    values[row] = sheet.number(row, column).value_or(0);
    if (!sheet.is_guessed(row, column)) continue;
    notes.guessed.add(sheet, row, column, [&] { return fmt::format(", read as {}", values[row]); });
  }
  return values;
}

std::vector<double> column_of_flags(const Sheet& sheet, Index column, CellNotes& notes) {
  const std::vector<std::optional<bool>> flags = flags_in(sheet, column);
  std::vector<double> values(sheet.rows());
  for (Index row = 0; row < sheet.rows(); ++row) {
    if (!flags[row] && !sheet.is_empty(row, column)) {
      sheet.fail(row, column,
                 fmt::format("{} is neither 0 nor 1, as each of several labels must be; change "
                             "it, or list it in data.table.missing",
                             in_quotes(sheet.text(row, column))));
    }
    if (!flags[row]) notes.unmarked.add(sheet, row, column);
    values[row] = flags[row] == true ? 1 : 0;
  }
  return values;
}

}  // namespace

std::vector<std::optional<bool>> flags_in(const Sheet& sheet, Index column) {
  std::vector<std::optional<bool>> flags(sheet.rows());
  std::vector<Index> negative;
  for (Index row = 0; row < sheet.rows(); ++row) {
    const std::string text = sheet.category(row, column);
    const std::optional<double> number = parse_number(text, DecimalMark::point);
    if (number == -1.0 && !sheet.is_empty(row, column)) negative.push_back(row);
    if (number == 0.0 || number == 1.0) {
      flags[row] = number == 1.0;
    } else {
      flags[row] = text == "x" || text == "X" ? true : truth_of(text);
    }
  }
  // Beside 0, it usually means that the label is uncertain.
  if (std::ranges::count(flags, std::optional(false)) > 0) return flags;
  for (const Index row : negative) flags[row] = false;
  return flags;
}

std::optional<Index> first_other_than_flag(const Sheet& sheet, Index column) {
  const std::vector<std::optional<bool>> flags = flags_in(sheet, column);
  for (Index row = 0; row < sheet.rows(); ++row) {
    if (!flags[row] && !is_missing_marker(sheet.text(row, column)) &&
        !sheet.is_empty(row, column)) {
      return row;
    }
  }
  return std::nullopt;
}

bool holds_flags(const Sheet& sheet, Index column) {
  return !first_other_than_flag(sheet, column) &&
         std::ranges::any_of(flags_in(sheet, column), [](auto flag) { return flag.has_value(); });
}

std::vector<double> read_label_columns(Sheet& sheet, const std::vector<Index>& columns,
                                       bool are_numbers, CellNotes& notes) {
  // People often mark only the labels that apply.
  const auto says_no = [&](Index column) {
    return std::ranges::count(flags_in(sheet, column), std::optional(false)) > 0;
  };
  if (are_numbers || std::ranges::any_of(columns, says_no)) {
    for (const Index column : columns) {
      sheet = LabelledTable(std::move(sheet), column, are_numbers, {}).release_sheet();
    }
  }
  const Index count = std::ssize(columns);
  std::vector<double> labels(sheet.rows() * count);
  for (Index i = 0; i < count; ++i) {
    const std::vector values = are_numbers ? column_of_numbers(sheet, columns[i], notes)
                                           : column_of_flags(sheet, columns[i], notes);
    for (Index row = 0; row < sheet.rows(); ++row) labels[row * count + i] = values[row];
  }
  return labels;
}

}  // namespace lamina
