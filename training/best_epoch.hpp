#pragma once

#include <optional>

#include <lamina/training.hpp>

namespace lamina::training {

struct RatedEpoch : EpochResult {
  /// The figure that `best_by` names, unless it is a member of the result. If it is undefined for
  /// the validation data, it is unset too, and the score stands in.
  std::optional<double> figure{};
};

/// `figures` are the `run_figures` of the epoch's validation.
[[nodiscard]] RatedEpoch rate_epoch(Index epoch, Index iterations, const Figures& figures,
                                    BestBy measure);
/// Whether the score has to stand in.
[[nodiscard]] bool lacks_figure(const RatedEpoch& result, BestBy measure);

/// Which epoch has been best, and for how long the run has not gained.
struct BestEpoch {
  std::optional<RatedEpoch> best{};
  /// The last epoch to beat the one kept here by more than `min_delta`. Gains that are each too
  /// small therefore count once they add up.
  std::optional<RatedEpoch> last_gain{};
  Index epochs_without_gain = 0;

  /// Returns whether it is the new best. A score that is not finite never is.
  bool add(const RatedEpoch& result, const TrainingConfig& training);
  [[nodiscard]] bool is_out_of_patience(const TrainingConfig& training) const;
};

/// The figure that `measure` names, with a sign that makes more of it better.
[[nodiscard]] double merit_of(const RatedEpoch& result, BestBy measure);

/// Throws InputError if `best_by` names a figure that the task does not have.
void check_best_by(const TrainingConfig& training, bool is_regression, const Task& task);

}  // namespace lamina::training
