#pragma once

#include <string_view>
#include <variant>

#include <lamina/shape.hpp>

namespace lamina {

enum class Unit { epoch, iteration };

/// initial * decay^floor(t / step), with t counted from 0 in `unit`.
struct StepSchedule {
  static constexpr std::string_view type = "step";

  Unit unit = Unit::epoch;
  double initial = 0.01;
  double decay = 0.1;
  Index step = 1;
};

/// A constant or a schedule.
using LearningRate = std::variant<double, StepSchedule>;

/// v = momentum * v - rate * g, then w += momentum * v - rate * g.
struct Nesterovs {
  static constexpr std::string_view type = "nesterovs";

  LearningRate learning_rate = 0.01;
  double momentum = 0.9;
};

/// w -= rate * g.
struct Sgd {
  static constexpr std::string_view type = "sgd";

  LearningRate learning_rate = 0.01;
};

using Updater = std::variant<Nesterovs, Sgd>;

}  // namespace lamina
