#include "layers/builtin/reference_maths.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lamina::reference {
namespace {

template <class T>
T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

/// The standard normal distribution's share below x.
template <class T>
T normal_share(T x) {
  return std::erfc(-x / std::numbers::sqrt2_v<T>) / 2;
}

template <class T>
T function_of(Activation activation, T x) {
  switch (activation) {
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::relu6: return std::clamp<T>(x, 0, 6);
    case Activation::leaky_relu: return x < 0 ? T{leaky_relu_slope} * x : x;
    case Activation::elu: return x < 0 ? std::expm1(x) : x;
    case Activation::selu: return T{selu_scale} * (x < 0 ? T{selu_alpha} * std::expm1(x) : x);
    case Activation::gelu: return x * normal_share(x);
    case Activation::swish: return x * sigmoid(x);
    case Activation::softplus: return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
    case Activation::tanh: return std::tanh(x);
    case Activation::sigmoid: return sigmoid(x);
    default: return x;
  }
}

/// The gradient of an activation's input. `v` is its output, or its input if `slope_needs_input`.
template <class T>
T gradient_of(Activation activation, T v, T gradient) {
  constexpr T normal_peak = std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>;
  switch (activation) {
    case Activation::relu: return v <= 0 ? 0 : gradient;
    case Activation::relu6: return v <= 0 || v >= 6 ? 0 : gradient;
    case Activation::leaky_relu: return v > 0 ? gradient : T{leaky_relu_slope} * gradient;
    case Activation::elu: return v < 0 ? gradient * (v + 1) : gradient;
    case Activation::selu:
      return gradient * (v <= 0 ? v + T{selu_scale * selu_alpha} : T{selu_scale});
    case Activation::gelu:
      return gradient * (normal_share(v) + v * normal_peak * std::exp(-v * v / 2));
    case Activation::swish: return gradient * sigmoid(v) * (1 + v * sigmoid(-v));
    case Activation::softplus: return gradient * -std::expm1(-v);
    case Activation::tanh: return gradient * (1 - v * v);
    case Activation::sigmoid: return gradient * v * (1 - v);
    default: return gradient;
  }
}

template <class T>
void softmax(const Extent& extent, T* values) {
  for (Index n = 0; n < extent.batch; ++n) {
    for (Index p = 0; p < extent.pixels; ++p) {
      const auto value = [&](Index c) -> T& { return values[extent.at(n, c, p)]; };
      T largest = value(0);
      for (Index c = 1; c < extent.channels; ++c) largest = std::max(largest, value(c));
      double sum = 0;
      for (Index c = 0; c < extent.channels; ++c) sum += value(c) = std::exp(value(c) - largest);
      for (Index c = 0; c < extent.channels; ++c) value(c) /= static_cast<T>(sum);
    }
  }
}

template <class T>
void softmax_backward(const Extent& extent, const T* output, T* gradient) {
  for (Index n = 0; n < extent.batch; ++n) {
    for (Index p = 0; p < extent.pixels; ++p) {
      double expected = 0;
      for (Index c = 0; c < extent.channels; ++c) {
        expected += output[extent.at(n, c, p)] * gradient[extent.at(n, c, p)];
      }
      for (Index c = 0; c < extent.channels; ++c) {
        const Index i = extent.at(n, c, p);
        gradient[i] = output[i] * (gradient[i] - static_cast<T>(expected));
      }
    }
  }
}

template <class T>
Matrix<T> weight_of(const HelperRequest& request, Operands<T> step) {
  const Shape& shape = request.layer->parameter(weight_name).shape;
  return {step.parameter(weight_name), shape[0], shape[1]};
}

}  // namespace

template <class T>
void activate(Activation activation, const Extent& extent, T* values) {
  if (activation == Activation::softmax) {
    softmax(extent, values);
  } else {
    for (Index i = 0; i < extent.size(); ++i) values[i] = function_of(activation, values[i]);
  }
}

template <class T>
void activate_backward(Activation activation, const Extent& extent, const T* kept, T* gradient) {
  if (activation == Activation::softmax) {
    softmax_backward(extent, kept, gradient);
  } else {
    for (Index i = 0; i < extent.size(); ++i) {
      gradient[i] = gradient_of(activation, kept[i], gradient[i]);
    }
  }
}

template <class T>
void add_bias(const Extent& extent, const T* bias, T* values) {
  if (bias == nullptr) return;
  for (Index c = 0; c < extent.channels; ++c) {
    extent.for_channel(c, [&](Index i) { values[i] += bias[c]; });
  }
}

template <class T>
void bias_gradient(const Extent& extent, const T* output_gradient, T* gradient) {
  if (gradient == nullptr) return;
  for (Index c = 0; c < extent.channels; ++c) {
    double sum = 0;
    extent.for_channel(c, [&](Index i) { sum += output_gradient[i]; });
    gradient[c] = static_cast<T>(sum);
  }
}

template <class T>
void linear_forward(const HelperRequest& request, Operands<T> step, T* result) {
  const Matrix<T> weight = weight_of(request, step);
  const Matrix<T> input{step.input(), request.batch, weight.columns};
  matmul(input, weight.transposed(), result, Write::overwrite, request.threads);
  add_bias({request.batch, {weight.rows}}, step.parameter(bias_name), result);
}

template <class T>
void linear_backward(const HelperRequest& request, Operands<T> step, const T* result_gradient) {
  const Matrix<T> weight = weight_of(request, step);
  const Matrix<T> input{step.input(), request.batch, weight.columns};
  const Matrix<T> upstream{result_gradient, request.batch, weight.rows};
  matmul(upstream.transposed(), input, step.gradient(weight_name), Write::overwrite,
         request.threads);
  bias_gradient({request.batch, {weight.rows}}, result_gradient, step.gradient(bias_name));
  if (request.input_gradient) {
    matmul(upstream, weight, step.input_gradient(), Write::overwrite, request.threads);
  }
}

template void activate(Activation, const Extent&, float*);
template void activate(Activation, const Extent&, double*);
template void activate_backward(Activation, const Extent&, const float*, float*);
template void activate_backward(Activation, const Extent&, const double*, double*);
template void add_bias(const Extent&, const float*, float*);
template void add_bias(const Extent&, const double*, double*);
template void bias_gradient(const Extent&, const float*, float*);
template void bias_gradient(const Extent&, const double*, double*);
template void linear_forward(const HelperRequest&, Operands<float>, float*);
template void linear_forward(const HelperRequest&, Operands<double>, double*);
template void linear_backward(const HelperRequest&, Operands<float>, const float*);
template void linear_backward(const HelperRequest&, Operands<double>, const double*);

}  // namespace lamina::reference
