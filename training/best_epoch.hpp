#pragma once

#include <optional>

#include <lamina/training.hpp>

namespace lamina::training {

/// Which epoch has been best, and for how long the run has not gained.
struct BestEpoch {
  std::optional<EpochResult> best{};
  /// The last epoch to beat the one kept here by more than `min_delta`. Gains that are each too
  /// small therefore count once they add up.
  std::optional<EpochResult> last_gain{};
  Index epochs_without_gain = 0;

  /// Returns whether it is the new best. A score that is not finite never is.
  bool add(const EpochResult& result, const TrainingConfig& training);
  [[nodiscard]] bool is_out_of_patience(const TrainingConfig& training) const;
};

/// The figure that `measure` names, with a sign that makes more of it better.
[[nodiscard]] double merit_of(const EpochResult& result, BestBy measure);

/// Throws InputError if `best_by` names a figure that the task does not have.
void check_best_by(const TrainingConfig& training, bool is_regression, const Task& task);

}  // namespace lamina::training
