#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// The mean or the maximum of each channel, which turns [C, H, W] or [C, T] into [C].
struct GlobalPool {
  static constexpr std::string_view type = "global_pool";

  PoolMode mode = PoolMode::avg;
};

}  // namespace lamina
