#pragma once

// What every implementation of the activations must agree on.

#include <lamina/layer_config.hpp>

namespace lamina {

constexpr double leaky_relu_slope = 0.01;
constexpr double selu_alpha = 1.6732632423543772848170429916717;
constexpr double selu_scale = 1.0507009873554804934193349852946;

/// Most activations' slopes follow from their output, which is kept anyway. These three are not
/// monotonic, so backward needs their input.
[[nodiscard]] constexpr bool slope_needs_input(Activation activation) {
  return activation == Activation::gelu || activation == Activation::swish ||
         activation == Activation::hard_swish;
}

}  // namespace lamina
