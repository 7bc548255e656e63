#include "training/thresholds.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "nn/model/network_state.hpp"
#include "nn/tasks/comparison.hpp"
#include "nn/tasks/ranking.hpp"
#include "nn/tasks/task_of.hpp"
#include "nn/tasks/thresholds.hpp"

namespace lamina::training {
namespace {

[[noreturn]] void refuse_threshold_by() {
  throw InputError(
      "training.threshold_by: it is for the probabilities of two classes, or of several labels, "
      "for each whole example; remove it");
}

}  // namespace

void check_threshold_by(const Config& config, const Task& task) {
  if (!config.training.threshold_by) return;
  if (!config.data.thresholds.empty()) {
    throw InputError("training.threshold_by: data.thresholds gives them already; remove either");
  }
  const bool may_have_labels = task.kind() != TaskKind::classification;
  if (!task.gives_probabilities() || has_positions(task) ||
      (!may_have_labels && task.classes() != 2)) {
    refuse_threshold_by();
  }
}

std::vector<double> decide_again(Inspection& inspection, ThresholdBy measure) {
  Evaluation& evaluation = inspection.evaluation;
  // The labels of the caller's own iterators are first seen here.
  if (!evaluation.is_multi_label() && evaluation.classes() != 2) refuse_threshold_by();
  std::vector<double> thresholds = choose_thresholds(evaluation, measure);
  if (thresholds == evaluation.thresholds() || !Ranking::has_scores(evaluation)) return thresholds;
  evaluation = evaluation.at_thresholds(thresholds);
  inspection.mistakes.clear();
  inspection.has_mistakes = false;
  return thresholds;
}

std::string threshold_warning(const Evaluation& validation) {
  const std::string omission = Comparison(validation).omission();
  if (omission.empty()) return {};
  return fmt::format(
      "training.threshold_by: a threshold stays at 0.5 where the validation data has no ROC AUC. "
      "{}",
      omission);
}

void keep_thresholds(MultiLayerNetwork& network, const std::vector<double>& thresholds) {
  state_of(network).preprocessing.thresholds = thresholds;
}

}  // namespace lamina::training
