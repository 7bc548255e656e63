#pragma once

#include <string_view>
#include <vector>

#include "loaders/tables/grid.hpp"

namespace lamina {

/// Those of `rows` that sum up or average others. Their arithmetic shows it in any language, and
/// a word such as "Total" lets less of that do.
[[nodiscard]] std::vector<Index> rows_of_totals(const Grid& grid, const std::vector<Index>& rows);

/// Whether a row whose first text is `word` shows by itself that it sums up others.
[[nodiscard]] bool is_named_as_totals(std::string_view word, bool has_empty_cell);

}  // namespace lamina
