#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// The maximum or the mean of each window of a sequence, channel by channel.
struct Pool1D {
  static constexpr std::string_view type = "pool1d";

  PoolMode mode = PoolMode::max;
  Index kernel = 0;
  /// The kernel, if unset.
  std::optional<Index> stride{};
  /// Less than the kernel. It never wins a maximum.
  Padding1D padding = 0;
  /// Whether a mean counts padded steps as zeros.
  bool count_padding = false;
};

}  // namespace lamina
