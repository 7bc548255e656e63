#pragma once

// Whether a table writes 1.5 or 1,5, told from its cells.

#include <optional>
#include <string_view>

#include <lamina/table_config.hpp>

namespace lamina {

/// Whether the two marks give different numbers, as for 1.234.
[[nodiscard]] bool is_ambiguous_number(std::string_view text);

/// What the cells of one column show.
struct MarkVotes {
  /// The cells that are numbers with only one of the two marks, with both, and with neither.
  Index point = 0;
  Index comma = 0;
  Index either = 0;
  Index words = 0;
  bool has_comma = false;

  void add(std::string_view text);
  [[nodiscard]] std::optional<DecimalMark> winner() const;
};

}  // namespace lamina
