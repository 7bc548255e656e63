#pragma once

// Several columns of labels, which all hold numbers or all say yes or no.

#include <optional>
#include <vector>

#include "loaders/tables/encoded_rows.hpp"

namespace lamina {

/// What each cell of a column of 0 and 1 says, which may also be "yes", "FALSE" or "x". In a column
/// where nothing else says no, -1 does.
[[nodiscard]] std::vector<std::optional<bool>> flags_in(const Sheet& sheet, Index column);
/// The first row whose cell is neither a flag nor missing.
[[nodiscard]] std::optional<Index> first_other_than_flag(const Sheet& sheet, Index column);
[[nodiscard]] bool holds_flags(const Sheet& sheet, Index column);

/// Leaves out or refuses the rows that lack a label, as the sheet's rules say. Returns the labels
/// of the rest, row by row.
[[nodiscard]] std::vector<double> read_label_columns(Sheet& sheet,
                                                     const std::vector<Index>& columns,
                                                     bool are_numbers, CellNotes& notes);

}  // namespace lamina
