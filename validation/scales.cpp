#include "validation/scales.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lamina::validation {

double scale_among(double own, double neighbours, DType dtype) {
  const Precision precision = precision_of(dtype);
  if (own <= precision.zero_share * neighbours) return neighbours;
  return std::max(own, precision.floor_share * neighbours);
}

double output_scale(double own, double largest_input, DType dtype) {
  return std::max(own, precision_of(dtype).floor_share * largest_input);
}

double loss_scale(double own) { return std::max(own, 1.0); }

UpstreamSize UpstreamSize::of(TensorView gradient) {
  const double squares = with_float_type(gradient.dtype(), [&]<class T>() {
    const std::span<const T> values = gradient.values<T>();
    return std::accumulate(values.begin(), values.end(), 0.0,
                           [](double sum, double value) { return sum + value * value; });
  });
  return {largest_magnitude(gradient),
          std::sqrt(squares / static_cast<double>(gradient.shape()[1]))};
}

UpstreamSize UpstreamSize::of_loss(const Layer& layer, Index batch) {
  const double largest = 1 / static_cast<double>(batch * pixels_of(layer.output_shape));
  return {largest, std::sqrt(largest / static_cast<double>(layer.output_shape[0]))};
}

Tensor first_example_alone(const Tensor& upstream) {
  Tensor alone(upstream.shape(), upstream.dtype());
  std::ranges::copy(upstream.rows(0, 1).bytes(), alone.bytes().begin());
  return alone;
}

double input_gradient_scale(double own, const UpstreamSize& upstream, double uncancelled,
                            DType dtype) {
  return scale_among(own, std::max(upstream.largest, uncancelled), dtype);
}

std::vector<double> parameter_scales(const Layer& layer, std::span<const double> own, DType dtype,
                                     const UpstreamSize& upstream) {
  double largest_trained = upstream.channel_sum;
  double largest_statistic = 0;
  for (std::size_t i = 0; i < own.size(); ++i) {
    double& largest = layer.parameters[i].is_statistic ? largest_statistic : largest_trained;
    largest = std::max(largest, own[i]);
  }
  // A running mean that cancels to zero is measured against the deviation: the variance's root.
  const double deviation = std::sqrt(largest_statistic);
  std::vector<double> scales(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    const bool is_statistic = layer.parameters[i].is_statistic;
    scales[i] = scale_among(own[i], is_statistic ? deviation : largest_trained, dtype);
  }
  return scales;
}

}  // namespace lamina::validation
