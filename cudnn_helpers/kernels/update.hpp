#pragma once

// The penalty, the norm of the gradients and the updaters.

#include <cmath>

#include "cudnn_helpers/kernels/grid.hpp"
#include "cudnn_helpers/kernels/step_state.hpp"

namespace lamina::cudnn {

/// Adds the l1 and l2 penalty to partial sums, and its gradient to `gradients` unless that is null.
/// One index for each of the `lanes` sums, which takes every `lanes`-th weight.
template <class T>
struct Penalize {
  GpuPointer<const T> weights;
  GpuPointer<T> gradients;
  GpuPointer<double> sums;
  Index count;
  Index lanes;
  double l1;
  double l2;

  LAMINA_HOST_DEVICE void operator()(Index lane) const {
    double sum = 0;
    for (Index i = lane; i < count; i += lanes) {
      const double w = weights[i];
      sum += l1 * std::fabs(w) + l2 * w * w / 2;
      if (gradients.is_null()) continue;
      gradients[i] += static_cast<T>((w == 0 ? 0 : std::copysign(l1, w)) + l2 * w);
    }
    sums[lane] += sum;
  }
};

/// One index for each gradient.
template <class T>
struct ScaleGradients {
  GpuPointer<T> gradients;
  double factor;
  /// In a graph, the factor is one over this state's loss scale. Otherwise null.
  GpuPointer<const StepState> captured;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    gradients[i] *= static_cast<T>(captured.is_null() ? factor : 1 / captured[0].loss_scale);
  }
};

/// Partial sums of squares. One index for each of the `lanes` sums.
template <class T>
struct SumSquares {
  GpuPointer<const T> values;
  GpuPointer<double> sums;
  Index count;
  Index lanes;

  LAMINA_HOST_DEVICE void operator()(Index lane) const {
    double sum = 0;
    for (Index i = lane; i < count; i += lanes) {
      const double value = values[i];
      sum += value * value;
    }
    sums[lane] = sum;
  }
};

/// Leaves the total of `count` partial sums in the first `lanes` of them. One index for each of
/// those.
struct FoldSums {
  GpuPointer<double> sums;
  Index count;
  Index lanes;

  LAMINA_HOST_DEVICE void operator()(Index lane) const {
    double sum = 0;
    for (Index i = lane; i < count; i += lanes) sum += sums[i];
    sums[lane] = sum;
  }
};

/// One step of any updater. One index for each weight.
template <class T>
struct Descend {
  UpdateRule rule;
  /// A graph's arguments are fixed, so there the rule comes from this state, which also says
  /// whether the step has diverged and must change nothing. Otherwise null.
  GpuPointer<const StepState> captured;
  double weight_decay;
  double rate_factor;
  GpuPointer<T> weights;
  GpuPointer<const T> gradients;
  /// Null where the updater keeps no such state.
  GpuPointer<T> mean_squares;
  GpuPointer<T> momenta;  ///< Nesterovs' velocities, or Adam's mean gradients

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    if (!captured.is_null() && !captured[0].is_sound()) return;
    UpdateRule now = captured.is_null() ? rule : captured[0].rule;
    now.rate *= rate_factor;
    const T g = clipped(now, gradients[i]);
    const T change = mean_squares.is_null() ? plain_change(now, i, g) : adaptive_change(now, i, g);
    weights[i] += change - static_cast<T>(now.rate * weight_decay) * weights[i];
  }

  [[nodiscard]] LAMINA_HOST_DEVICE static T clipped(const UpdateRule& now, T gradient) {
    const double scaled = now.gradient_scale * gradient;
    const double limit = now.gradient_limit;
    return static_cast<T>(scaled < -limit ? -limit : (scaled > limit ? limit : scaled));
  }

  [[nodiscard]] LAMINA_HOST_DEVICE T plain_change(const UpdateRule& now, Index i, T g) const {
    const T step = -static_cast<T>(now.rate) * g;
    if (momenta.is_null()) return step;
    const auto momentum = static_cast<T>(now.momentum);
    const T velocity = momentum * momenta[i] + step;
    momenta[i] = velocity;
    return momentum * velocity + step;
  }

  [[nodiscard]] LAMINA_HOST_DEVICE T adaptive_change(const UpdateRule& now, Index i, T g) const {
    const T root = std::sqrt(blend(mean_squares[i], now.square_decay, g * g));
    const T mean = momenta.is_null() ? g : blend(momenta[i], now.momentum, g);
    return static_cast<T>(-now.rate * mean * now.mean_correction /
                          (root * now.root_correction + now.eps));
  }

  /// Moves a running mean towards `value`.
  LAMINA_HOST_DEVICE static T blend(T& mean, double decay, T value) {
    return mean = static_cast<T>(decay) * mean + static_cast<T>(1 - decay) * value;
  }
};

/// The same step for each row that has a gradient. A warp for each row.
template <class T>
struct DescendLazily {
  Descend<T> descend;
  Index row_size;

  /// Counts gradients that are not zero.
  [[nodiscard]] LAMINA_HOST_DEVICE Position partial(Index row, Position lane) const {
    Position count = 0;
    for (Index i = lane; i < row_size; i += warp_lanes) {
      count += descend.gradients[row * row_size + i] != 0 ? 1 : 0;
    }
    return count;
  }

  LAMINA_HOST_DEVICE void finish(Index row, Position lane, Position count) const {
    if (count == 0) return;
    for (Index i = lane; i < row_size; i += warp_lanes) descend(row * row_size + i);
  }
};

}  // namespace lamina::cudnn
