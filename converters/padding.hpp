#pragma once

// Finds Lamina's padding for another tool's windows.

#include <functional>
#include <optional>

#include <lamina/layers/conv_transpose2d.hpp>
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

/// Gives a transposed convolution the paddings that take `trim` off the sides of all that its
/// kernels reach. A negative side adds cells. Returns what is left for a crop2d to take, and throws
/// InputError if no paddings serve.
[[nodiscard]] Margins trim_output(ConvTranspose2D& settings, const Margins& trim);

[[nodiscard]] inline bool is_empty(const Margins& margins) {
  return margins.top == 0 && margins.bottom == 0 && margins.left == 0 && margins.right == 0;
}

}  // namespace lamina::converters
