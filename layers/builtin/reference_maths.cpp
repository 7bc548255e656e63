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
    case Activation::hard_sigmoid: return std::clamp<T>(x + 3, 0, 6) / 6;
    case Activation::hard_swish: return x * (std::clamp<T>(x + 3, 0, 6) / 6);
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
    case Activation::hard_sigmoid: return v <= T{0} || v >= T{1} ? 0 : gradient / 6;
    case Activation::hard_swish:
      if (v <= -3) return 0;
      return v >= 3 ? gradient : gradient * (2 * v + 3) / 6;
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

}  // namespace

template <class T>
void activate(Activation activation, const Extent& extent, T* values) {
  if (activation == Activation::softmax) {
    softmax(extent, values);
  } else if (activation != Activation::identity) {
    extent.each_value([=](Index i) { values[i] = function_of(activation, values[i]); });
  }
}

template <class T>
void activate_backward(Activation activation, const Extent& extent, const T* kept, T* gradient) {
  if (activation == Activation::softmax) {
    softmax_backward(extent, kept, gradient);
  } else if (activation != Activation::identity) {
    extent.each_value(
        [=](Index i) { gradient[i] = gradient_of(activation, kept[i], gradient[i]); });
  }
}

template <class T>
void add_bias(const Extent& extent, const T* bias, T* values) {
  if (bias == nullptr) return;
  extent.each_channel(
      [&](Index c) { extent.for_channel(c, [&](Index i) { values[i] += bias[c]; }); });
}

template <class T>
void bias_gradient(const Extent& extent, const T* output_gradient, T* gradient) {
  if (gradient == nullptr) return;
  extent.each_channel([&](Index c) {
    double sum = 0;
    extent.for_channel(c, [&](Index i) { sum += output_gradient[i]; });
    gradient[c] = static_cast<T>(sum);
  });
}

template <class T>
Linear<T>::Linear(const HelperRequest& request, Requirements& needs)
    : request_(request),
      inputs_(request.layer->input_shape().elements()),
      outputs_(request.layer->output_shape[0]),
      input_(request, request.batch * inputs_, needs),
      weight_(request, outputs_ * inputs_, needs) {}

template <class T>
Matrix<T> Linear<T>::input(Operands<T> step) const {
  return {input_.of(step.input(), step), request_.batch, inputs_};
}

template <class T>
Matrix<T> Linear<T>::weight(Operands<T> step) const {
  return {weight_.of(step.parameter(weight_name), step), outputs_, inputs_};
}

template <class T>
void Linear<T>::forward(Operands<T> step, T* result) const {
  matmul(input(step), weight(step).transposed(), result, Write::overwrite, request_.threads);
  add_bias({request_.batch, {outputs_}}, step.parameter(bias_name), result);
}

template <class T>
void Linear<T>::backward(Operands<T> step, T* result_gradient) const {
  bias_gradient({request_.batch, {outputs_}}, result_gradient, step.gradient(bias_name));
  round_values(result_gradient, request_.batch * outputs_, request_.precision, result_gradient);
  const Matrix<T> upstream{result_gradient, request_.batch, outputs_};
  matmul(upstream.transposed(), input(step), step.gradient(weight_name), Write::overwrite,
         request_.threads);
  if (request_.input_gradient) {
    matmul(upstream, weight(step), step.input_gradient(), Write::overwrite, request_.threads);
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
template class Linear<float>;
template class Linear<double>;

}  // namespace lamina::reference
