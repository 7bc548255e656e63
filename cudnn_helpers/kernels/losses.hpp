#pragma once

// The losses. A position is one pixel of one example, and positions count through the whole batch.

#include <cmath>

#include <lamina/layers/loss.hpp>
#include "cudnn_helpers/kernels/elementwise.hpp"

namespace lamina::cudnn {

/// What a loss reads, as LossMemory describes it, and the maths of its terms.
template <class T>
struct LossTerms {
  Loss kind;
  double delta;
  /// The logits for a cross-entropy, and else the outputs.
  GpuPointer<const T> values;
  GpuPointer<const T> targets;
  GpuPointer<const T> weights;
  GpuPointer<const T> class_weights;
  Index channels;
  Index pixels;

  /// The logarithm of the sum of one position's exponentials, in two parts: adding them first would
  /// lose the small one.
  struct LogSum {
    double largest;
    double rest;
  };

  [[nodiscard]] LAMINA_HOST_DEVICE Index at(Index position, Index channel) const {
    return (position / pixels * channels + channel) * pixels + position % pixels;
  }

  [[nodiscard]] LAMINA_HOST_DEVICE LogSum log_sum(Index position) const {
    double largest = values[at(position, 0)];
    for (Index c = 1; c < channels; ++c) {
      if (values[at(position, c)] > largest) largest = values[at(position, c)];
    }
    double sum = 0;
    for (Index c = 0; c < channels; ++c) sum += std::exp(values[at(position, c)] - largest);
    return {largest, std::log(sum)};
  }

  // These three are for the losses that have a term for each value.

  [[nodiscard]] LAMINA_HOST_DEVICE double factor(Index channel) const {
    const double weight = class_weights[channel];
    return kind == Loss::binary_cross_entropy ? weight : weight / static_cast<double>(channels);
  }

  [[nodiscard]] LAMINA_HOST_DEVICE double term(Index i) const {
    const double value = values[i];
    const double target = targets[i];
    if (kind == Loss::binary_cross_entropy) {
      // Both terms are positive, so nothing cancels when the prediction is confident and right.
      return target * softplus(-value) + (1 - target) * softplus(value);
    }
    const double size = std::fabs(value - target);
    if (kind == Loss::mse) return size * size;
    if (kind == Loss::mae) return size;
    return size > delta ? delta * (size - delta / 2) : size * size / 2;
  }

  [[nodiscard]] LAMINA_HOST_DEVICE double slope(Index i) const {
    const double value = values[i];
    if (kind == Loss::binary_cross_entropy) return logistic(value) - targets[i];
    const double error = value - targets[i];
    if (kind == Loss::mse) return 2 * error;
    // The comparisons are false for a NaN, so a NaN error gives a NaN slope.
    if (kind == Loss::mae) return std::fabs(error) > 0 ? std::copysign(1.0, error) : error;
    return std::fabs(error) > delta ? std::copysign(delta, error) : error;
  }
};

/// The weighted loss. One index for each position.
template <class T>
struct PositionLoss {
  LossTerms<T> terms;
  GpuPointer<T> losses;

  LAMINA_HOST_DEVICE void operator()(Index position) const {
    const double weight = terms.weights[position];
    losses[position] = static_cast<T>(weight == 0 ? 0 : weight * loss(position));
  }

  [[nodiscard]] LAMINA_HOST_DEVICE double loss(Index position) const {
    double sum = 0;
    if (terms.kind != Loss::negative_log_likelihood) {
      for (Index c = 0; c < terms.channels; ++c) {
        sum += terms.factor(c) * terms.term(terms.at(position, c));
      }
      return sum;
    }
    const auto total = terms.log_sum(position);
    for (Index c = 0; c < terms.channels; ++c) {
      const Index i = terms.at(position, c);
      sum += terms.targets[i] * (total.largest - terms.values[i] + total.rest);
    }
    return sum;
  }
};

/// One index for each example.
template <class T>
struct SumPositions {
  GpuPointer<const T> position_losses;
  GpuPointer<T> losses;
  Index pixels;

  LAMINA_HOST_DEVICE void operator()(Index example) const {
    double sum = 0;
    for (Index p = 0; p < pixels; ++p) sum += position_losses[example * pixels + p];
    losses[example] = static_cast<T>(sum);
  }
};

/// Zeroes the gradient at unlabelled positions, where a NaN output would have left a NaN. One index
/// for each position.
template <class T>
struct ClearWeightless {
  LossTerms<T> terms;
  GpuPointer<T> gradient;

  LAMINA_HOST_DEVICE void operator()(Index position) const {
    if (terms.weights[position] != 0) return;
    for (Index c = 0; c < terms.channels; ++c) gradient[terms.at(position, c)] = 0;
  }
};

/// The gradient of the mean loss with respect to `terms.values`. One index for each position.
template <class T>
struct PositionLossBackward {
  LossTerms<T> terms;
  GpuPointer<T> gradient;
  Index batch;

  LAMINA_HOST_DEVICE void operator()(Index position) const {
    const double share = terms.weights[position] / static_cast<double>(batch);
    if (terms.weights[position] == 0) {
      ClearWeightless<T>{terms, gradient}(position);
    } else if (terms.kind == Loss::negative_log_likelihood) {
      cross_entropy(position, share);
    } else {
      for (Index c = 0; c < terms.channels; ++c) {
        const Index i = terms.at(position, c);
        gradient[i] = static_cast<T>(share * terms.factor(c) * terms.slope(i));
      }
    }
  }

  LAMINA_HOST_DEVICE void cross_entropy(Index position, double share) const {
    const auto total = terms.log_sum(position);
    double mass = 0;  // targets need not add up to 1
    for (Index c = 0; c < terms.channels; ++c) mass += terms.targets[terms.at(position, c)];
    for (Index c = 0; c < terms.channels; ++c) {
      const Index i = terms.at(position, c);
      const double probability = std::exp(terms.values[i] - total.largest - total.rest);
      gradient[i] = static_cast<T>(share * (probability * mass - terms.targets[i]));
    }
  }
};

}  // namespace lamina::cudnn
