#include "validation/scales.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <lamina/layers/multiply.hpp>
#include <lamina/layers/scale.hpp>
#include "core/arithmetic.hpp"
#include "core/threads.hpp"

namespace lamina::validation {

double scale_among(double own, double neighbours, DType dtype) {
  const Tolerance tolerance = tolerance_of(dtype);
  if (own <= tolerance.zero_share * neighbours) return neighbours;
  return std::max(own, tolerance.floor_share * neighbours);
}

InputSizes InputSizes::of(const Layer& layer, std::span<const double> largest,
                          const std::function<double()>& largest_weight) {
  InputSizes sizes{.gains = std::vector(largest.size(), 1.0)};
  if (layer.built_in_type() == Multiply::type) sizes.gains = {largest[1], largest[0]};
  if (layer.built_in_type() == ScaleLayer::type) sizes.gains = {largest_weight()};
  for (std::size_t i = 0; i < largest.size(); ++i) {
    sizes.largest_term = std::max(sizes.largest_term, largest[i] * sizes.gains[i]);
  }
  return sizes;
}

double output_scale(double own, double largest_term, DType dtype) {
  return std::max(own, tolerance_of(dtype).floor_share * largest_term);
}

double score_scale(double own) { return std::max(own, 1.0); }

double sum_of_squares(TensorView tensor, int threads) {
  const Blocks parts(tensor.size(), Index{1} << 16);
  std::vector<double> sums(parts.count());
  with_float_type(tensor.dtype(), [&]<class T>() {
    const T* values = tensor.values<T>().data();
    parallel_for(threads, parts.count(), Denormals::keep, [&](Index part, int /*worker*/) {
      sums[part] = std::accumulate(values + parts[part].begin, values + parts[part].end, 0.0,
                                   [](double sum, double value) { return sum + value * value; });
    });
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

UpstreamSize UpstreamSize::of(TensorView gradient, int threads) {
  const double squares = sum_of_squares(gradient, threads);
  return {largest_magnitude(gradient, threads),
          std::sqrt(squares / static_cast<double>(gradient.shape()[1]))};
}

UpstreamSize UpstreamSize::of_loss(const Layer& layer, Index batch, double loss_scale) {
  const double largest = 1 / static_cast<double>(batch * pixels_of(layer.output_shape));
  return {loss_scale * largest,
          loss_scale * std::sqrt(largest / static_cast<double>(layer.output_shape[0]))};
}

void keep_first_example(Tensor& upstream) {
  const std::span<std::byte> others = upstream.bytes().subspan(upstream.rows(0, 1).bytes().size());
  if (!others.empty()) std::memset(others.data(), 0, others.size());
}

double input_gradient_scale(double own, const UpstreamSize& upstream, double gain,
                            double uncancelled, DType dtype) {
  return scale_among(own, std::max(upstream.largest * gain, uncancelled), dtype);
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
