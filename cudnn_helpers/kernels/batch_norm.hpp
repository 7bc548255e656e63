#pragma once

// Batch norm's work on each channel, between the sums over the batch and the pass that maps it.

#include <cmath>

#include "cudnn_helpers/kernels/channel_sums.hpp"

namespace lamina::cudnn {

/// What forward leaves for backward.
template <class T>
struct NormState {
  Position channels;
  double eps;
  /// The means, and then the biased variances.
  GpuPointer<double> moments;
  /// The mean as nearly as T holds it. The shifts make up for the rest.
  GpuPointer<T> centre;
  GpuPointer<T> scale;

  [[nodiscard]] LAMINA_HOST_DEVICE double inverse_deviation(Position c) const {
    return 1 / std::sqrt(moments[channels + c] + eps);
  }
  [[nodiscard]] LAMINA_HOST_DEVICE double centre_error(Position c) const {
    return centre[c] - moments[c];
  }
};

/// Makes the map of the forward pass, and the next running statistics. One index for each channel.
template <class T>
struct DeriveNorm {
  NormState<T> state;
  GpuPointer<T> shift;
  GpuPointer<const T> weight;
  GpuPointer<const T> bias;
  GpuPointer<const T> running_mean;
  GpuPointer<const T> running_variance;
  /// Null except in training.
  GpuPointer<T> next_mean;
  GpuPointer<T> next_variance;
  double decay;
  /// The values behind each of the state's moments, or 0 to take the running statistics for them.
  double count;

  LAMINA_HOST_DEVICE void operator()(Position c) const {
    if (count == 0) {
      state.moments[c] = running_mean[c];
      state.moments[state.channels + c] = running_variance[c];
    }
    const double scale = weight[c] * state.inverse_deviation(c);
    state.centre[c] = static_cast<T>(state.moments[c]);
    state.scale[c] = static_cast<T>(scale);
    shift[c] = static_cast<T>(bias[c] + state.centre_error(c) * scale);
    if (next_mean.is_null()) return;
    next_mean[c] = blend(running_mean[c], state.moments[c]);
    next_variance[c] =
        blend(running_variance[c], state.moments[state.channels + c] * count / (count - 1));
  }

  [[nodiscard]] LAMINA_HOST_DEVICE T blend(T running, double batch) const {
    return count == 0 ? running : static_cast<T>(decay * running + (1 - decay) * batch);
  }
};

/// Turns the parts of SumDeviations into moments. A warp for each channel.
template <class T>
struct FoldMoments {
  PartSums parts;
  Grid grid;
  Source x;
  /// How many values of a channel they cover, or 1 if there are none.
  double count;
  DeriveNorm<T> next;
  /// Not if other ranks' moments must join these first.
  bool runs_next;

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position c, Position lane) const {
    return parts.share(c, lane);
  }

  LAMINA_HOST_DEVICE void finish(Position c, Position lane, const SumPair& total) const {
    if (lane != 0) return;
    next.state.moments[c] = load_one<T>(x, grid.storage, grid.at(0, c)) + total.first[0] / count;
    next.state.moments[grid.channels + c] = Moments::variance_of(total, count);
    if (runs_next) next(c);
  }
};

/// Makes the map of x that, added to g * scale, gives the input's gradient. One index for each
/// channel.
template <class T>
struct DeriveNormBackward {
  NormState<T> state;
  /// The whole batch's gradients of the biases, and then of the weights.
  GpuPointer<double> gradients;
  GpuPointer<T> slope;
  GpuPointer<T> shift;
  double count;

  LAMINA_HOST_DEVICE void operator()(Position c) const {
    const double share = -state.scale[c] / count;
    const double per_value = share * gradients[state.channels + c] * state.inverse_deviation(c);
    slope[c] = static_cast<T>(per_value);
    shift[c] = static_cast<T>(share * gradients[c] + per_value * state.centre_error(c));
  }
};

/// Turns the parts of SumGradients into the parameters' gradients. A warp for each channel.
template <class T>
struct FoldNormGradients {
  PartSums parts;
  GpuPointer<T> weight_gradient;
  GpuPointer<T> bias_gradient;
  DeriveNormBackward<T> next;
  bool runs_next;

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position c, Position lane) const {
    return parts.share(c, lane);
  }

  LAMINA_HOST_DEVICE void finish(Position c, Position lane, const SumPair& total) const {
    if (lane != 0) return;
    const NormState<T>& state = next.state;
    const double of_bias = total.first[0];
    const double of_weight =
        (total.second[0] + state.centre_error(c) * of_bias) * state.inverse_deviation(c);
    next.gradients[c] = of_bias;
    next.gradients[state.channels + c] = of_weight;
    bias_gradient[c] = static_cast<T>(of_bias);
    weight_gradient[c] = static_cast<T>(of_weight);
    if (runs_next) next(c);
  }
};

}  // namespace lamina::cudnn
