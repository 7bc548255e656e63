#pragma once

// Dropout, and the activations that cuDNN lacks or leaves open at their corners.

#include <cmath>

#include "cudnn_helpers/kernels/step_state.hpp"
#include "layers/builtin/dropout_mask.hpp"
#include "layers/contract/activation_function.hpp"

namespace lamina::cudnn {

/// One index for each value.
template <class T>
struct ApplyDropout {
  GpuPointer<const T> from;
  GpuPointer<T> to;
  DropoutMask mask;
  Index iteration;
  Index example_size;
  /// A graph's arguments are fixed, so there the iteration comes from this state. Otherwise null.
  GpuPointer<const StepState> captured = nullptr;
  Index first_example = 0;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index now = captured.is_null() ? iteration : captured[0].iteration;
    const std::uint64_t key = mask.key(now, first_example + i / example_size);
    to[i] = from[i] * static_cast<T>(mask.factor(key, i % example_size));
  }
};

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

/// Whether `Activate` computes it.
[[nodiscard]] constexpr bool has_own_kernel(Activation activation) {
  using enum Activation;
  return activation == relu6 || activation == leaky_relu || activation == selu ||
         activation == gelu || activation == swish || activation == softplus;
}

/// One index for each value. `y` may be `x`.
template <class T>
struct Activate {
  Activation activation;
  GpuPointer<const T> x;
  GpuPointer<T> y;

  LAMINA_HOST_DEVICE void operator()(Index i) const { y[i] = value_at(x[i]); }

  // Every comparison is false for a NaN, so each case puts the branch that passes it on last.
  [[nodiscard]] LAMINA_HOST_DEVICE T value_at(T v) const {
    switch (activation) {
      case Activation::relu6: return v < 0 ? 0 : (v > 6 ? 6 : v);
      case Activation::leaky_relu: return v < 0 ? static_cast<T>(leaky_relu_slope) * v : v;
      case Activation::selu:
        return static_cast<T>(selu_scale) *
               (v < 0 ? static_cast<T>(selu_alpha) * std::expm1(v) : v);
      case Activation::gelu: return v * normal_share(v);
      case Activation::swish: return v * logistic(v);
      default: return softplus(v);
    }
  }
};

/// `kept` is the output, or the input if `slope_needs_input`. One index for each value. `dx` may be
/// `dy`.
template <class T>
struct ActivateBackward {
  Activation activation;
  GpuPointer<const T> kept;
  GpuPointer<const T> dy;
  GpuPointer<T> dx;

  LAMINA_HOST_DEVICE void operator()(Index i) const { dx[i] = gradient_at(kept[i], dy[i]); }

  [[nodiscard]] LAMINA_HOST_DEVICE T gradient_at(T v, T upstream) const {
    switch (activation) {
      case Activation::relu6: return v <= 0 || v >= 6 ? 0 : upstream;
      case Activation::leaky_relu:
        return v > 0 ? upstream : static_cast<T>(leaky_relu_slope) * upstream;
      case Activation::selu:
        return upstream *
               (v <= 0 ? v + static_cast<T>(selu_scale * selu_alpha) : static_cast<T>(selu_scale));
      case Activation::gelu: return upstream * (normal_share(v) + v * normal_density(v));
      case Activation::swish: return upstream * logistic(v) * (1 + v * logistic(-v));
      default: return upstream * -std::expm1(-v);
    }
  }
};

}  // namespace lamina::cudnn
