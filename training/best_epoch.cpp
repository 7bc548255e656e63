#include "training/best_epoch.hpp"

#include <cmath>

namespace lamina::training {
namespace {

/// Positive if `result` is the better one.
double gain_of(const EpochResult& result, const EpochResult& earlier, BestBy measure) {
  return merit_of(result, measure) - merit_of(earlier, measure);
}

/// Accuracy often ties, and then the score decides.
bool beats(const EpochResult& result, const EpochResult& earlier, BestBy measure) {
  const double gain = gain_of(result, earlier, measure);
  return gain > 0 || (gain == 0 && result.score < earlier.score);
}

}  // namespace

double merit_of(const EpochResult& result, BestBy measure) {
  if (measure == BestBy::score) return -result.score;
  return (measure == BestBy::accuracy ? result.accuracy : result.mean_iou).value_or(0);
}

bool BestEpoch::add(const EpochResult& result, const TrainingConfig& training) {
  ++epochs_without_gain;
  if (!std::isfinite(result.score)) return false;
  const double min_delta = training.early_stopping ? training.early_stopping->min_delta : 0;
  if (!last_gain || gain_of(result, *last_gain, training.best_by) > min_delta) {
    last_gain = result;
    epochs_without_gain = 0;
  }
  if (best && !beats(result, *best, training.best_by)) return false;
  best = result;
  return true;
}

bool BestEpoch::is_out_of_patience(const TrainingConfig& training) const {
  return training.early_stopping && epochs_without_gain >= training.early_stopping->patience;
}

void check_best_by(const TrainingConfig& training, bool is_regression, const Task& task) {
  if (training.best_by == BestBy::mean_iou && (is_regression || !task.has_pixels())) {
    throw InputError("training.best_by: only masks have a mean IoU; use \"score\"");
  }
  if (training.best_by == BestBy::accuracy && is_regression) {
    throw InputError("training.best_by: a regression has no accuracy; use \"score\"");
  }
}

}  // namespace lamina::training
