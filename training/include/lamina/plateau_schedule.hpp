#pragma once

#include <optional>

#include <lamina/config.hpp>

namespace lamina {

/// All that a PlateauSchedule remembers.
struct PlateauState {
  double factor = 1;
  /// The last loss to count as a gain.
  std::optional<double> best{};
  Index epochs_without_gain = 0;
};

/// Lowers the learning rate when a loss has stopped falling. Link lamina::training.
///
///     network.set_learning_rate_factor(plateau.update(network.evaluate(validation).score()));
class PlateauSchedule {
 public:
  /// To go on with a saved schedule, give its `state()`.
  explicit PlateauSchedule(const ReduceOnPlateau& settings = {}, const PlateauState& state = {});

  /// Call it after each epoch, with a figure that should fall, such as the validation score or
  /// minus the accuracy. One that is not finite is no gain. Returns the factor for the rate.
  double update(double loss);
  [[nodiscard]] const PlateauState& state() const { return state_; }

 private:
  ReduceOnPlateau settings_;
  PlateauState state_;
};

}  // namespace lamina
