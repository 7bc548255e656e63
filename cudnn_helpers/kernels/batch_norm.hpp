#pragma once

#include <cmath>

#include "cudnn_helpers/kernels/gpu_pointer.hpp"

namespace lamina::cudnn {

/// The gradients of batch norm when it uses its running statistics, for which cuDNN has no call.
/// One index for each channel.
template <class T>
struct FixedNormBackward {
  GpuPointer<const T> input;
  GpuPointer<const T> upstream;
  GpuPointer<const T> weight;
  GpuPointer<const T> mean;
  GpuPointer<const T> variance;
  GpuPointer<T> input_gradient;
  GpuPointer<T> weight_gradient;
  GpuPointer<T> bias_gradient;
  Index batch;
  Index channels;
  Index pixels;
  double eps;

  LAMINA_HOST_DEVICE void operator()(Index c) const {
    const double inverse_deviation = 1 / std::sqrt(variance[c] + eps);
    double sum = 0;
    double centred_sum = 0;
    for (Index k = 0; k < batch * pixels; ++k) {
      const Index i = (k / pixels * channels + c) * pixels + k % pixels;
      sum += upstream[i];
      centred_sum += upstream[i] * (static_cast<double>(input[i]) - mean[c]);
      input_gradient[i] = static_cast<T>(inverse_deviation * weight[c] * upstream[i]);
    }
    bias_gradient[c] = static_cast<T>(sum);
    weight_gradient[c] = static_cast<T>(centred_sum * inverse_deviation);
  }
};

// These serve a batch norm whose statistics cover other ranks too. A plane is one channel of one
// example.

/// Gives each plane's mean and biased variance. One index for each plane.
template <class T>
struct PlaneMoments {
  GpuPointer<const T> input;
  GpuPointer<double> pairs;
  Index pixels;

  LAMINA_HOST_DEVICE void operator()(Index plane) const {
    double sum = 0;
    for (Index i = plane * pixels; i < (plane + 1) * pixels; ++i) sum += input[i];
    const double mean = sum / static_cast<double>(pixels);
    double squares = 0;
    for (Index i = plane * pixels; i < (plane + 1) * pixels; ++i) {
      squares += (input[i] - mean) * (input[i] - mean);
    }
    pairs[2 * plane] = mean;
    pairs[2 * plane + 1] = squares / static_cast<double>(pixels);
  }
};

/// Gives each plane's sums of g and of g * (x - its channel's mean). One index for each plane.
template <class T>
struct PlaneCovariance {
  GpuPointer<const T> input;
  GpuPointer<const T> upstream;
  GpuPointer<const double> means;
  GpuPointer<double> pairs;
  Index channels;
  Index pixels;

  LAMINA_HOST_DEVICE void operator()(Index plane) const {
    double sum = 0;
    double products = 0;
    for (Index i = plane * pixels; i < (plane + 1) * pixels; ++i) {
      sum += upstream[i];
      products += upstream[i] * (input[i] - means[plane % channels]);
    }
    pairs[2 * plane] = sum;
    pairs[2 * plane + 1] = products;
  }
};

/// to = (x - mean) * slope + offset, plus g * scale unless g is null. One index for each value.
template <class T>
struct MapChannels {
  GpuPointer<const T> input;
  GpuPointer<const T> upstream;
  GpuPointer<const double> means;
  GpuPointer<const double> factors;  ///< a slope, an offset and a scale for each channel
  GpuPointer<T> to;
  Index channels;
  Index pixels;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index c = i / pixels % channels;
    const double mapped = (input[i] - means[c]) * factors[3 * c] + factors[3 * c + 1];
    to[i] = static_cast<T>(upstream.is_null() ? mapped : mapped + upstream[i] * factors[3 * c + 2]);
  }
};

}  // namespace lamina::cudnn
