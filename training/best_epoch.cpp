#include "training/best_epoch.hpp"

#include <cmath>

namespace lamina::training {
namespace {

/// Positive if `result` is the better one.
double gain_of(const EpochResult& result, const EpochResult& earlier, BestBy measure) {
  if (measure == BestBy::score) return earlier.score - result.score;
  return result.accuracy.value_or(0) - earlier.accuracy.value_or(0);
}

/// Accuracy often ties, and then the score decides.
bool beats(const EpochResult& result, const EpochResult& earlier, BestBy measure) {
  const double gain = gain_of(result, earlier, measure);
  return gain > 0 || (gain == 0 && result.score < earlier.score);
}

}  // namespace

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

void check_best_by(const TrainingConfig& training, bool is_regression) {
  if (training.best_by == BestBy::accuracy && is_regression) {
    throw InputError("training.best_by: a regression has no accuracy; use \"score\"");
  }
}

}  // namespace lamina::training
