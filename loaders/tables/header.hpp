#pragma once

// Which row of a table names its columns, if any does.

#include <optional>
#include <string>
#include <vector>

#include "loaders/tables/records.hpp"

namespace lamina {

/// The row where a table starts, below any titles.
struct TableStart {
  Index row = 0;
  /// Otherwise it is the first example.
  bool is_header = true;
  /// A header that could well be an example.
  bool is_doubtful = false;
};

/// The header is the row that has most of the `expected` names. If none has any, the table starts
/// at the first row that is not a title, which is a header unless it is like the rows below it.
[[nodiscard]] TableStart find_start(const Records& records,
                                    const std::vector<std::string>& expected,
                                    std::optional<bool> has_header);

/// Whether the rows below the header start with a name that it has no cell for, as R writes them.
/// A decimal comma outside quotes adds a cell too, so rows that `may_be_cut_numbers` need more
/// proof.
[[nodiscard]] bool has_row_names(const Records& records, Index header, bool may_be_cut_numbers);

}  // namespace lamina
