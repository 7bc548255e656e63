#pragma once

// Softmax over the channels of each pixel.

#include <cfloat>
#include <cmath>

#include "cudnn_helpers/kernels/grid.hpp"

namespace lamina::cudnn {

/// The sums over some of a pixel's logits from which softmax and its cross-entropy follow. They are
/// taken from the largest logit, so that none overflows and nothing cancels.
struct LogitSums {
  double largest;
  /// Of exp(logit - largest).
  double exponentials;
  /// Of the targets, which need not add up to 1.
  double mass;
  /// Of target * (largest - logit).
  double distance;

  LAMINA_HOST_DEVICE LogitSums operator+(const LogitSums& other) const {
    const LogitSums& high = largest < other.largest ? other : *this;
    const LogitSums& low = largest < other.largest ? *this : other;
    const double gap = high.largest - low.largest;
    return {high.largest, high.exponentials + low.exponentials * std::exp(-gap), mass + other.mass,
            distance + other.distance + (low.mass == 0 ? 0 : low.mass * gap)};
  }

  [[nodiscard]] LAMINA_HOST_DEVICE double probability(double logit) const {
    return std::exp(logit - largest) / exponentials;
  }
  [[nodiscard]] LAMINA_HOST_DEVICE double cross_entropy() const {
    return distance + mass * std::log(exponentials);
  }
};

/// A lane's share of a pixel. `targets` may be null.
template <class T>
[[nodiscard]] LAMINA_HOST_DEVICE LogitSums sum_logits(const Grid& grid, Source logits,
                                                      GpuPointer<const T> targets, Position pixel,
                                                      Position lane) {
  const auto logit = [&](Position c) -> double {
    return load_one<T>(logits, grid.storage, grid.at(pixel, c));
  };
  LogitSums sums{-DBL_MAX, 0, 0, 0};
  for (Position c = lane; c < grid.channels; c += warp_lanes) {
    sums.largest = std::fmax(sums.largest, logit(c));
  }
  for (Position c = lane; c < grid.channels; c += warp_lanes) {
    sums.exponentials += std::exp(logit(c) - sums.largest);
    if (targets.is_null()) continue;
    const double target = targets[grid.at(pixel, c)];
    sums.mass += target;
    sums.distance += target * (sums.largest - logit(c));
  }
  return sums;
}

/// A warp for each pixel. `y` may be `x`.
template <class T>
struct Softmax {
  Grid grid;
  Source x;
  Target y;

  [[nodiscard]] LAMINA_HOST_DEVICE LogitSums partial(Position pixel, Position lane) const {
    return sum_logits<T>(grid, x, nullptr, pixel, lane);
  }

  LAMINA_HOST_DEVICE void finish(Position pixel, Position lane, const LogitSums& total) const {
    for (Position c = lane; c < grid.channels; c += warp_lanes) {
      const Position i = grid.at(pixel, c);
      const double probability = total.probability(load_one<T>(x, grid.storage, i));
      store_one(y, grid.storage, i, static_cast<T>(probability));
    }
  }
};

/// A warp for each pixel. `dx` may be `dy`.
template <class T>
struct SoftmaxBackward {
  Grid grid;
  Source y;
  Source dy;
  Target dx;

  [[nodiscard]] LAMINA_HOST_DEVICE double at(Source values, Position pixel, Position c) const {
    return load_one<T>(values, grid.storage, grid.at(pixel, c));
  }

  [[nodiscard]] LAMINA_HOST_DEVICE double partial(Position pixel, Position lane) const {
    double expected = 0;
    for (Position c = lane; c < grid.channels; c += warp_lanes) {
      expected += at(y, pixel, c) * at(dy, pixel, c);
    }
    return expected;
  }

  LAMINA_HOST_DEVICE void finish(Position pixel, Position lane, double expected) const {
    for (Position c = lane; c < grid.channels; c += warp_lanes) {
      const double gradient = at(y, pixel, c) * (at(dy, pixel, c) - expected);
      store_one(dx, grid.storage, grid.at(pixel, c), static_cast<T>(gradient));
    }
  }
};

}  // namespace lamina::cudnn
