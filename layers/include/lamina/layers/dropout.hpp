#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// In training, drops values at random and scales the rest by 1 / (1 - rate).
struct Dropout {
  static constexpr std::string_view type = "dropout";

  /// The share that is dropped.
  double rate = 0.5;
};

}  // namespace lamina
