#pragma once

// The activations of single values, and their gradients.

#include <cmath>

#include "cudnn_helpers/kernels/grid.hpp"
#include "layers/contract/activation_function.hpp"

namespace lamina::cudnn {

template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE T logistic(T x) {
  return 1 / (1 + std::exp(-x));
}

/// log(1 + e^x), in a form that cannot overflow.
template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE T softplus(T x) {
  return (x < 0 ? 0 : x) + std::log1p(std::exp(-std::fabs(x)));
}

/// The standard normal distribution's share below x.
template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE T normal_share(T x) {
  constexpr auto root_of_half = static_cast<T>(0.70710678118654752440);
  return std::erfc(-x * root_of_half) / 2;
}

template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE T normal_density(T x) {
  constexpr auto peak = static_cast<T>(0.39894228040143267794);
  return peak * std::exp(-x * x / 2);
}

/// It multiplies, because a division would take many instructions for each value of a pack.
template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE T sixth_of(T x) {
  return x * static_cast<T>(1.0 / 6);
}

template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE T hard_sigmoid(T x) {
  return x <= -3 ? 0 : (x >= 3 ? 1 : sixth_of(x + 3));
}

template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE T hard_swish_gradient(T x, T upstream) {
  return x <= -3 ? 0 : (x >= 3 ? upstream : upstream * sixth_of(2 * x + 3));
}

// The curved functions are not inlined, because a copy for each value of a pack would make every
// kernel several times as large. A comparison is false for a NaN, so the branch that passes one on
// comes last.

template <class T>
[[nodiscard]] __attribute__((noinline)) LAMINA_HOST_DEVICE T curved_value(Activation activation,
                                                                          T x) {
  switch (activation) {
    case Activation::elu: return x < 0 ? std::expm1(x) : x;
    case Activation::selu:
      return static_cast<T>(selu_scale) * (x < 0 ? static_cast<T>(selu_alpha) * std::expm1(x) : x);
    case Activation::gelu: return x * normal_share(x);
    case Activation::swish: return x * logistic(x);
    case Activation::tanh: return std::tanh(x);
    case Activation::sigmoid: return logistic(x);
    default: return softplus(x);
  }
}

template <class T>
[[nodiscard]] __attribute__((noinline)) LAMINA_HOST_DEVICE T curved_slope(Activation activation,
                                                                          T v) {
  switch (activation) {
    case Activation::elu: return v < 0 ? v + 1 : 1;
    case Activation::selu:
      return v <= 0 ? v + static_cast<T>(selu_scale * selu_alpha) : static_cast<T>(selu_scale);
    case Activation::gelu: return normal_share(v) + v * normal_density(v);
    case Activation::swish: return logistic(v) * (1 + v * logistic(-v));
    case Activation::tanh: return 1 - v * v;
    case Activation::sigmoid: return v * (1 - v);
    default: return -std::expm1(-v);
  }
}

/// For any activation but softmax.
template <class T, int Width>
LAMINA_HOST_DEVICE void activate(Activation activation, Pack<T, Width>& values) {
  const auto apply = [&](const auto& function) {
    for (int j = 0; j < Width; ++j) values[j] = function(values[j]);
  };
  switch (activation) {
    case Activation::identity: return;
    case Activation::relu: return apply([](T x) { return x < 0 ? 0 : x; });
    case Activation::relu6: return apply([](T x) { return x < 0 ? 0 : (x > 6 ? 6 : x); });
    case Activation::leaky_relu:
      return apply([](T x) { return x < 0 ? static_cast<T>(leaky_relu_slope) * x : x; });
    case Activation::hard_sigmoid: return apply([](T x) { return hard_sigmoid(x); });
    case Activation::hard_swish: return apply([](T x) { return x * hard_sigmoid(x); });
    default: return apply([&](T x) { return curved_value(activation, x); });
  }
}

/// Turns the output's gradient into the input's. `kept` is the output, or the input if
/// `slope_needs_input`.
template <class T, int Width>
LAMINA_HOST_DEVICE void activate_backward(Activation activation, const Pack<T, Width>& kept,
                                          Pack<T, Width>& gradient) {
  const auto apply = [&](const auto& function) {
    for (int j = 0; j < Width; ++j) gradient[j] = function(kept[j], gradient[j]);
  };
  switch (activation) {
    case Activation::identity: return;
    case Activation::relu: return apply([](T v, T g) { return v <= 0 ? 0 : g; });
    case Activation::relu6: return apply([](T v, T g) { return v <= 0 || v >= 6 ? 0 : g; });
    case Activation::leaky_relu:
      return apply([](T v, T g) { return v > 0 ? g : static_cast<T>(leaky_relu_slope) * g; });
    case Activation::hard_sigmoid:
      return apply([](T v, T g) { return v <= 0 || v >= 1 ? 0 : sixth_of(g); });
    case Activation::hard_swish: return apply([](T v, T g) { return hard_swish_gradient(v, g); });
    default: return apply([&](T v, T g) { return g * curved_slope(activation, v); });
  }
}

}  // namespace lamina::cudnn
