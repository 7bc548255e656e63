#pragma once

// What a table's columns hold, and the preprocessing that follows from it.

#include <string>
#include <vector>

#include <lamina/preprocessing.hpp>
#include "loaders/tables/sheet.hpp"

namespace lamina {

/// Whether most cells are numbers. A few words among them are slips, which are reported when the
/// column is read, but words that keep coming ("5more") are categories.
[[nodiscard]] bool is_numeric(const Sheet& sheet, Index column, const std::vector<Index>& rows);

/// Unset for a missing number. Throws an InputError with the line and the column for a word.
[[nodiscard]] std::optional<double> number_in(const Sheet& sheet, Index row, Index column);

/// In order of appearance. It stops once there are more than `most`.
[[nodiscard]] std::vector<std::string> categories_of(const Sheet& sheet, Index column,
                                                     const std::vector<Index>& rows, Index most);

/// Each row's class, as a place in `names`.
struct RowClasses {
  std::vector<std::string> names;
  std::vector<Index> of_row;
};
[[nodiscard]] RowClasses classes_of(const Sheet& sheet, Index label);
[[nodiscard]] std::vector<double> numeric_labels(const Sheet& sheet, Index label);

/// From the training `rows` alone.
[[nodiscard]] TablePreprocessing learn_columns(const Sheet& sheet, const std::vector<Index>& rows,
                                               Index label, bool is_regression,
                                               const TableOptions& options);

}  // namespace lamina
