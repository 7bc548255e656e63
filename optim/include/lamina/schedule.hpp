#pragma once

// In each schedule, t counts from 0 in `unit`. Warm-up multiplies the rate of iteration i, which
// counts from 0 too, by min(1, (i + 1) / warmup_iterations).

#include <string_view>
#include <variant>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

enum class Unit { epoch, iteration };

/// initial * decay^floor(t / step)
struct StepSchedule {
  static constexpr std::string_view type = "step";

  Unit unit = Unit::epoch;
  double initial = 0.01;
  double decay = 0.1;
  Index step = 1;
  Index warmup_iterations = 0;
};

/// initial * decay^t
struct ExponentialSchedule {
  static constexpr std::string_view type = "exponential";

  Unit unit = Unit::epoch;
  double initial = 0.01;
  double decay = 0.9;
  Index warmup_iterations = 0;
};

/// Half a cosine from `initial` to `final`, which it reaches at t = length and then keeps.
struct CosineSchedule {
  static constexpr std::string_view type = "cosine";

  Unit unit = Unit::epoch;
  double initial = 0.01;
  double final = 0;
  /// 0 leaves it to the first `train`, or `fit` of whole epochs, which makes it end with that call.
  /// Further epochs and single steps then throw, until `set_learning_rate` gives a length.
  Index length = 0;
  Index warmup_iterations = 0;
};

/// values[k], where k is how many of the rising `boundaries` t has reached.
struct PiecewiseSchedule {
  static constexpr std::string_view type = "piecewise";

  Unit unit = Unit::epoch;
  std::vector<Index> boundaries{};
  /// One more than there are boundaries.
  std::vector<double> values{};
  Index warmup_iterations = 0;
};

/// A constant or a schedule.
using LearningRate =
    std::variant<double, StepSchedule, ExponentialSchedule, CosineSchedule, PiecewiseSchedule>;

}  // namespace lamina
