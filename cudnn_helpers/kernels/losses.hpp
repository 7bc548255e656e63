#pragma once

// The losses. A position is one pixel of one example, and positions count through the whole batch.
// All their values are in full storage.

#include <cmath>

#include <lamina/layers/loss.hpp>
#include "cudnn_helpers/kernels/activations.hpp"
#include "cudnn_helpers/kernels/softmax.hpp"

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
  Grid grid;  ///< in NCHW

  /// What the position's loss is multiplied by to give its share of the batch's mean.
  [[nodiscard]] LAMINA_HOST_DEVICE double share(Position position) const {
    return static_cast<double>(weights[position]) / grid.outer;
  }

  // These three are for the losses that have a term for each value.

  [[nodiscard]] LAMINA_HOST_DEVICE double factor(Index channel) const {
    const double weight = class_weights[channel];
    return kind == Loss::binary_cross_entropy ? weight : weight / grid.channels;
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

/// The weighted sum of a loss's terms. A warp for each position.
template <class T>
struct TermLoss {
  LossTerms<T> terms;
  GpuPointer<T> losses;

  [[nodiscard]] LAMINA_HOST_DEVICE double partial(Position position, Position lane) const {
    double sum = 0;
    for (Position c = lane; c < terms.grid.channels; c += warp_lanes) {
      sum += terms.factor(c) * terms.term(terms.grid.at(position, c));
    }
    return sum;
  }

  LAMINA_HOST_DEVICE void finish(Position position, Position lane, double sum) const {
    const double weight = terms.weights[position];
    if (lane == 0) losses[position] = static_cast<T>(weight == 0 ? 0 : weight * sum);
  }
};

/// The gradient of the mean of such a loss with respect to `terms.values`. One index for each
/// value.
template <class T>
struct TermLossBackward {
  LossTerms<T> terms;
  GpuPointer<T> gradient;
  /// Only zeroes it at unlabelled positions, where a NaN output would have left a NaN.
  bool only_clears = false;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Grid& grid = terms.grid;
    const double share = terms.share(grid.pixel_of(i));
    if (share == 0) {
      gradient[i] = 0;
    } else if (!only_clears) {
      gradient[i] = static_cast<T>(share * terms.factor(grid.channel_of(i)) * terms.slope(i));
    }
  }
};

/// Softmax, and its weighted negative log likelihood. A warp for each position.
template <class T>
struct SoftmaxLoss {
  LossTerms<T> terms;
  Softmax<T> softmax;
  GpuPointer<T> losses;

  [[nodiscard]] LAMINA_HOST_DEVICE LogitSums partial(Position position, Position lane) const {
    return sum_logits<T>(terms.grid, softmax.x, terms.targets, position, lane);
  }

  LAMINA_HOST_DEVICE void finish(Position position, Position lane, const LogitSums& total) const {
    softmax.finish(position, lane, total);
    const double weight = terms.weights[position];
    if (lane == 0)
      losses[position] = static_cast<T>(weight == 0 ? 0 : weight * total.cross_entropy());
  }
};

/// The gradient of its mean with respect to the logits. A warp for each position.
template <class T>
struct SoftmaxLossBackward {
  LossTerms<T> terms;
  Source logits;
  GpuPointer<T> gradient;

  [[nodiscard]] LAMINA_HOST_DEVICE LogitSums partial(Position position, Position lane) const {
    return sum_logits<T>(terms.grid, logits, terms.targets, position, lane);
  }

  LAMINA_HOST_DEVICE void finish(Position position, Position lane, const LogitSums& total) const {
    const double share = terms.share(position);
    for (Position c = lane; c < terms.grid.channels; c += warp_lanes) {
      const Position i = terms.grid.at(position, c);
      const double slope = total.probability(terms.values[i]) * total.mass - terms.targets[i];
      gradient[i] = static_cast<T>(share == 0 ? 0 : share * slope);
    }
  }
};

/// A warp for each example.
template <class T>
struct SumPositions {
  GpuPointer<const T> position_losses;
  GpuPointer<T> losses;
  Position area;

  [[nodiscard]] LAMINA_HOST_DEVICE double partial(Position example, Position lane) const {
    double sum = 0;
    for (Position p = lane; p < area; p += warp_lanes) sum += position_losses[example * area + p];
    return sum;
  }

  LAMINA_HOST_DEVICE void finish(Position example, Position lane, double sum) const {
    if (lane == 0) losses[example] = static_cast<T>(sum);
  }
};

}  // namespace lamina::cudnn
