#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Normalises each channel, then scales it by `weight` and shifts it by `bias`.
struct BatchNorm {
  static constexpr std::string_view type = "batch_norm";

  double eps = 1e-5;
  /// running = decay * running + (1 - decay) * batch
  double decay = 0.9;
  Activation activation = Activation::identity;
};

}  // namespace lamina
