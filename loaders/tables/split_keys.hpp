#pragma once

#include "loaders/split.hpp"
#include "loaders/tables/sheet.hpp"

namespace lamina {

/// Reads the columns that the splits of `data` name, for each of the sheet's rows or series. The
/// time of a series is its latest. Throws an InputError with the line of a cell that is no time,
/// or that puts a series in a second group.
[[nodiscard]] SplitKeys read_split_keys(const Sheet& sheet, const DataConfig& data);

/// Each row's group, if the validation split goes by groups. Otherwise it is empty.
[[nodiscard]] std::vector<Index> groups_kept_together(const Sheet& sheet, const DataConfig& data);

}  // namespace lamina
