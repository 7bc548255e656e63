#include "validation/kinks.hpp"

#include <cmath>

namespace lamina::validation {

double spacing_of_kinks(Activation activation) {
  using enum Activation;
  return activation == relu6 || activation == hard_sigmoid || activation == hard_swish ? 3 : 1;
}

bool may_cross_kinks(const Layer& layer, DType dtype) {
  // An activation of the features is exact, which lets small integers test the kinks themselves.
  const bool is_exact = layer.parameters.empty() && layer.inputs.front() < 0;
  return dtype == DType::float32 && layer.activation == Activation::hard_swish && !layer.loss &&
         !is_exact;
}

void avoid_kinks(TensorView activation_input, Tensor& upstream) {
  constexpr float kink = 3;
  // Eight steps of bfloat16 there, because the terms of a sum may be larger than the sum.
  constexpr float margin = 0.125F;
  const std::span<const float> inputs = activation_input.values<float>();
  const std::span<float> gradients = upstream.values<float>();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::abs(std::abs(inputs[i]) - kink) < margin) gradients[i] = 0;
  }
}

}  // namespace lamina::validation
