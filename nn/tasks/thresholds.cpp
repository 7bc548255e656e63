#include "nn/tasks/thresholds.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <lamina/error.hpp>
#include <lamina/evaluation.hpp>
#include "core/limits.hpp"
#include "nn/tasks/ranking.hpp"
#include "nn/tasks/task_of.hpp"

namespace lamina {
namespace {

/// What to make highest when the examples down to `taken` get the class, out of `all`.
double merit_of_cut(const Ranking::Step& taken, const Ranking::Step& all, ThresholdBy measure,
                    bool judges_others) {
  const auto hits = static_cast<double>(taken.positives);
  const auto rejections = static_cast<double>(all.negatives - taken.negatives);
  const auto errors = static_cast<double>(all.positives - taken.positives + taken.negatives);
  switch (measure) {
    case ThresholdBy::accuracy: return -errors;
    case ThresholdBy::balanced_accuracy:
      return hits * static_cast<double>(all.negatives) +
             rejections * static_cast<double>(all.positives);
    case ThresholdBy::f1: break;
  }
  const double right = judges_others ? rejections : hits;
  return 2 * right / (2 * right + errors);
}

/// A threshold that `high` passes and `low` does not. It lies well between them, so that another
/// helper's rounding changes no decision, and has few digits, so that people can copy it.
double threshold_between(double low, double high) {
  if (low < 0.5 && 0.5 < high) return 0.5;
  const double middle = low + (high - low) / 2;
  for (int digits = 1; digits <= std::numeric_limits<double>::digits10; ++digits) {
    const double scale = std::pow(10, digits);
    const double rounded = std::round(middle * scale) / scale;
    if (std::abs(rounded - middle) <= (high - low) / 4) return rounded;
  }
  return middle < high ? middle : low;
}

double best_threshold(const Ranking& ranking, ThresholdBy measure, bool judges_others) {
  const std::span<const Ranking::Step> steps = ranking.steps();
  double best = 0.5;
  double best_merit = -std::numeric_limits<double>::infinity();
  for (std::size_t cut = 0; cut <= steps.size() && !steps.empty(); ++cut) {
    const Ranking::Step taken = cut == 0 ? Ranking::Step{.score = 1} : steps[cut - 1];
    const double merit = merit_of_cut(taken, steps.back(), measure, judges_others);
    if (merit < best_merit) continue;
    const double threshold =
        threshold_between(cut == steps.size() ? 0 : steps[cut].score, taken.score);
    if (threshold <= 0 || threshold >= 1) continue;  // a score of 1 passes any, and 0 none
    if (merit == best_merit && std::abs(threshold - 0.5) >= std::abs(best - 0.5)) continue;
    best = threshold;
    best_merit = merit;
  }
  return best;
}

}  // namespace

bool has_two_classes(const Task& task, std::optional<TaskKind> kind) {
  return task.classes() == 2 && kind != TaskKind::multi_label && task.gives_probabilities() &&
         !has_positions(task);
}

void check_thresholds(const std::vector<double>& thresholds, std::optional<TaskKind> kind,
                      const Task& task) {
  const bool is_of_labels = kind == TaskKind::multi_label;
  if (!is_of_labels && !has_two_classes(task, kind)) {
    throw InputError(
        "thresholds are for a model of several labels, or of the probabilities of two classes; "
        "leave them out");
  }
  for (const double threshold : thresholds) {
    if (threshold > 0 && threshold < 1) continue;
    throw InputError(fmt::format("a threshold is {}; give one above 0 and below 1", threshold));
  }
  if (thresholds.size() == 1 || (is_of_labels && std::ssize(thresholds) == task.channels())) return;
  throw InputError(
      is_of_labels
          ? fmt::format("there are {} thresholds for {} labels; give one for each, or one for all",
                        thresholds.size(), task.channels())
          : fmt::format("there are {} thresholds for two classes; give one, for class 1",
                        thresholds.size()));
}

std::optional<double> class_threshold(const Task& task, const Preprocessing& preprocessing) {
  if (preprocessing.thresholds.size() != 1 || !has_two_classes(task, task.kind())) {
    return std::nullopt;
  }
  return preprocessing.thresholds.front();
}

std::vector<RankedClass> chosen_classes(const Task& task, std::optional<double> threshold,
                                        TensorView outputs, Index count) {
  if (!threshold) return task.best_classes(outputs, count);
  std::vector<RankedClass> both = task.best_classes(outputs, 2);
  if (both.empty()) return both;
  const bool says_yes = both[both[0].id == 1 ? 0 : 1].score > *threshold;
  if (says_yes != (both[0].id == 1)) std::swap(both[0], both[1]);
  both.resize(std::clamp<Index>(count, 1, 2));
  return both;
}

std::vector<double> choose_thresholds(const Evaluation& evaluation, ThresholdBy measure) {
  if (!evaluation.is_multi_label()) {
    check_thresholds({0.5}, TaskKind::classification, Ranking::task_of(evaluation));
    const bool is_first_rarer = evaluation.support(0) < evaluation.support(1);
    return {best_threshold(Ranking(evaluation, 1), measure, is_first_rarer)};
  }
  std::vector<double> thresholds(evaluation.classes());
  for (Index id = 0; id < evaluation.classes(); ++id) {
    thresholds[id] = best_threshold(Ranking(evaluation, id), measure, /*judges_others=*/false);
  }
  return thresholds;
}

std::vector<double> Evaluation::thresholds() const {
  if (is_multi_label()) return thresholds_;
  return threshold_ ? std::vector{*threshold_} : std::vector<double>();
}

Evaluation Evaluation::at_thresholds(const std::vector<double>& thresholds) const {
  check_thresholds(thresholds, kind_, task_);
  if (!keeps_examples_) {
    throw InputError(fmt::format(
        "an evaluation keeps up to {} scores, and none of positions, so this one cannot be counted "
        "again; give the model the thresholds, and evaluate it",
        limits::kept_scores));
  }
  Evaluation result = *this;
  if (!is_multi_label()) result.threshold_ = thresholds.front();
  const std::size_t outputs = thresholds_.size();
  for (std::size_t id = 0; id < outputs; ++id) {
    result.thresholds_[id] = thresholds[id % thresholds.size()];
  }
  std::ranges::fill(result.counts_, Counts{});
  std::ranges::fill(result.counts_by_output_, Counts{});
  std::ranges::fill(result.ranks_, 0);
  result.confusion_.clear();
  result.all_outputs_correct_ = result.unclassified_ = 0;
  std::vector<double> targets(outputs);
  for (std::size_t first = 0; first < kept_.size(); first += outputs) {
    for (std::size_t id = 0; id < outputs; ++id) targets[id] = is_present_[first + id] ? 1 : 0;
    const Row scores = Row(kept_).subspan(first, outputs);
    result.count_decision(scores, scores, targets);
  }
  return result;
}

}  // namespace lamina
