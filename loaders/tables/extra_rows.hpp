#pragma once

// The rows of a table that are for its readers, and are no examples.

#include <string_view>
#include <vector>

#include "loaders/tables/grid.hpp"

namespace lamina {

inline constexpr std::string_view units_or_headings = "units or headings";

struct ExtraRow {
  Index row = 0;
  /// As in "totals".
  std::string_view content;
};

/// Totals and averages, units below the header, the header again, and notes. In rising order.
[[nodiscard]] std::vector<ExtraRow> find_extra_rows(const Grid& grid);
/// The same for a part of a stream, after `unit_rows` of units. The other parts are not known, so
/// each row is judged by its own words and by what the model's table had in their columns.
[[nodiscard]] std::vector<ExtraRow> find_extra_rows_in_stream(const Grid& grid,
                                                              const TablePreprocessing& model,
                                                              Index unit_rows);

}  // namespace lamina
