#include "training/best_epoch.hpp"

#include <fmt/core.h>

#include <cmath>
#include <string_view>

#include "core/fields.hpp"
#include "nn/config/config_json.hpp"
#include "nn/tasks/figure_names.hpp"
#include "nn/tasks/task_of.hpp"

namespace lamina::training {
namespace {

bool is_in_result(BestBy measure) {
  return measure == BestBy::score || measure == BestBy::accuracy || measure == BestBy::mean_iou;
}

/// What lacks the figure, as in "a regression has", or nothing if the task has it.
std::string_view what_lacks(BestBy measure, bool is_regression, const Task& task) {
  if (measure == BestBy::rmse || measure == BestBy::mae) {
    // Where the loss leaves it open, the first labels decide.
    const bool may_be_numbers = is_regression || (!task.kind() && !task.gives_probabilities());
    return may_be_numbers ? "" : "classes have";
  }
  if (is_regression) return "a regression has";
  const bool ranks = measure == BestBy::roc_auc || measure == BestBy::average_precision;
  if (ranks && has_positions(task)) return "outputs at each position have";
  if (measure != BestBy::log_loss) return "";
  if (task.has_pixels()) return "masks have";
  return task.gives_probabilities() ? "" : "outputs that are not probabilities have";
}

/// Positive if `result` is the better one.
double gain_of(const RatedEpoch& result, const RatedEpoch& earlier, BestBy measure) {
  return merit_of(result, measure) - merit_of(earlier, measure);
}

/// Accuracy often ties, and then the score decides.
bool beats(const RatedEpoch& result, const RatedEpoch& earlier, BestBy measure) {
  const double gain = gain_of(result, earlier, measure);
  return gain > 0 || (gain == 0 && result.score < earlier.score);
}

}  // namespace

double merit_of(const RatedEpoch& result, BestBy measure) {
  if (measure == BestBy::score) return -result.score;
  if (measure == BestBy::accuracy) return result.accuracy.value_or(0);
  if (measure == BestBy::mean_iou) return result.mean_iou.value_or(0);
  if (!result.figure) return -result.score;
  const bool is_error =
      measure == BestBy::log_loss || measure == BestBy::rmse || measure == BestBy::mae;
  return is_error ? -*result.figure : *result.figure;
}

RatedEpoch rate_epoch(Index epoch, Index iterations, const Figures& figures, BestBy measure) {
  RatedEpoch result{{epoch, iterations, find_figure(figures, "score").value_or(0),
                     find_figure(figures, "accuracy"), find_figure(figures, "mean_iou")}};
  const double first = figures.front().second;
  if (!is_in_result(measure) && std::isfinite(first)) result.figure = first;
  return result;
}

bool lacks_figure(const RatedEpoch& result, BestBy measure) {
  return !is_in_result(measure) && !result.figure;
}

bool BestEpoch::add(const RatedEpoch& result, const TrainingConfig& training) {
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
  if (training.best_by == BestBy::score) return;
  if (const auto lacking = what_lacks(training.best_by, is_regression, task); !lacking.empty()) {
    throw InputError(fmt::format("training.best_by: {} no {}; use \"score\"", lacking,
                                 label_of(name_of(training.best_by))));
  }
}

}  // namespace lamina::training
