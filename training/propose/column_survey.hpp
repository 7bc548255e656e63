#pragma once

// Guesses about a table's columns, which the config then states.

#include <optional>
#include <string>

#include "loaders/tables/sheet.hpp"

namespace lamina::training {

/// The column that is named like a label, or else the last.
[[nodiscard]] Index likely_label(const Sheet& sheet);

/// Whether the label holds amounts, and not text or the numbers of classes.
[[nodiscard]] bool looks_like_regression(const Sheet& sheet, Index label);

/// Why a network can learn nothing general from the column, as in "looks like an id".
[[nodiscard]] std::optional<std::string> reason_to_ignore(const Sheet& sheet, Index column);

[[nodiscard]] Index count_empty_cells(const Sheet& sheet, Index column, bool is_numeric);

}  // namespace lamina::training
