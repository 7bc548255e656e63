#pragma once

// Finds Lamina's padding for another tool's windows.

#include <functional>
#include <optional>

#include "converters/findings.hpp"
#include "layers/builtin/window.hpp"

namespace lamina::converters {

/// Windows that start at the same cells are the same, whatever padding lies beyond the last.
[[nodiscard]] bool gives_windows(const WindowAxis& wanted, Index before, Index after);

/// Pads so that there are ceil(input / stride) windows, with an odd cell at the end, or else at the
/// start. It sets `before`, `after` and `output`.
[[nodiscard]] WindowAxis padded_to_same(WindowAxis axis, bool odd_cell_is_last = true);

/// The padding that gives the windows of `windows_at(steps)`, if there is one. It gets a notice if
/// it does not give them at every other length too.
[[nodiscard]] std::optional<Padding1D> step_padding(
    const std::function<WindowAxis(Index steps)>& windows_at, Index steps, Findings& findings);

}  // namespace lamina::converters
