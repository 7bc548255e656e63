#pragma once

// What a table's columns hold, and the preprocessing that follows from it.

#include <string>
#include <vector>

#include <lamina/preprocessing.hpp>
#include "loaders/tables/sheet.hpp"

namespace lamina {

/// For a column that the config does not list: whether most cells are numbers. A few words among
/// them are slips, but words that keep coming ("5more") are categories.
[[nodiscard]] bool is_numeric(const Sheet& sheet, Index column, const std::vector<Index>& rows);

/// Unset for a missing number. Other text is missing too, or throws an InputError with the line and
/// the column, as the sheet's rules say.
[[nodiscard]] std::optional<double> number_in(const Sheet& sheet, Index row, Index column);

/// Those of a series' ids or dates, which are no inputs.
[[nodiscard]] std::vector<Index> ordering_columns(const Sheet& sheet, const TableOptions& rules);

/// Those that a model keeps, for reading other files.
[[nodiscard]] TableOptions rules_to_keep(const TableOptions& rules);

/// Sets all that `table` has of its labels.
void learn_labels(const Sheet& sheet, const std::vector<Index>& rows,
                  const std::vector<Index>& labels, bool is_regression, TablePreprocessing& table);

/// From the training `rows` alone. The columns have no codes yet.
[[nodiscard]] TablePreprocessing learn_columns(const Sheet& sheet, const std::vector<Index>& rows,
                                               const std::vector<Index>& labels,
                                               bool is_regression);

/// Throws the InputError for a table that has no column to learn from. `why` names a column.
[[noreturn]] void fail_for_lack_of_inputs(std::string_view why);

}  // namespace lamina
