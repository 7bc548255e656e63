#pragma once

#include <vector>

#include "loaders/tables/grid.hpp"

namespace lamina {

/// Those of `rows` that sum up or average others. Their arithmetic shows it in any language, and
/// a word such as "Total" lets less of that do.
[[nodiscard]] std::vector<Index> rows_of_totals(const Grid& grid, const std::vector<Index>& rows);

}  // namespace lamina
