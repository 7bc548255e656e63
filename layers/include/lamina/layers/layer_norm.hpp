#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Normalises the channels at each position, and then scales and shifts each channel.
struct LayerNorm {
  static constexpr std::string_view type = "layer_norm";

  double eps = 1e-5;
  Activation activation = Activation::identity;
};

}  // namespace lamina
