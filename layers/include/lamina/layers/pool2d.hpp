#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// An optional Size2D that can also be written as `{rows, columns}`.
struct OptionalSize2D : std::optional<Size2D> {
  using optional::optional;
  constexpr OptionalSize2D(Index rows, Index columns) : optional(Size2D(rows, columns)) {}
  constexpr OptionalSize2D(const std::optional<Size2D>& size) : optional(size) {}
};

/// The maximum or the mean of each window, channel by channel.
struct Pool2D {
  static constexpr std::string_view type = "pool2d";

  PoolMode mode = PoolMode::max;
  Size2D kernel = 0;
  /// The kernel, if unset.
  OptionalSize2D stride{};
  /// Less than the kernel. It never wins a maximum.
  Padding padding = 0;
  /// Whether a mean counts padded cells as zeros.
  bool count_padding = false;
};

}  // namespace lamina
