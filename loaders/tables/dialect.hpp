#pragma once

// How a table's text is cut into cells, told from its first rows.

#include <optional>
#include <string>
#include <string_view>

#include "loaders/tables/records.hpp"

namespace lamina {

/// This many rows are enough to tell a table's layout.
constexpr Index sample_rows = 200;

/// Unless it is given, the separator is that of tab, semicolon, comma, bar and space which gives
/// most rows of one width.
[[nodiscard]] Dialect find_dialect(std::string_view text,
                                   const std::optional<std::string>& separator);

/// The number of cells that most rows from `first` on have. The wider wins a tie.
[[nodiscard]] Index usual_width(const Records& records, Index first);

/// The rows with a quoted cell whose lines would be whole rows, as when two stray quotes pair up.
[[nodiscard]] std::vector<Index> rows_that_hide_rows(const Records& records, char separator);

}  // namespace lamina
