#include "training/figures.hpp"

#include <fmt/core.h>

#include <optional>
#include <utility>
#include <vector>

#include "nn/tasks/comparison.hpp"

namespace lamina::training {
namespace {

std::optional<Figures::value_type> asked_figure(const Evaluation& evaluation, BestBy measure) {
  switch (measure) {
    case BestBy::roc_auc: return {{"roc_auc", evaluation.roc_auc()}};
    case BestBy::average_precision:
      // That of a common class is near 1 for any model.
      if (evaluation.classes() == 2 && rare_class(evaluation) == 0) {
        return {{"rare_average_precision", evaluation.average_precision(0)}};
      }
      return {{"average_precision", evaluation.average_precision()}};
    case BestBy::balanced_accuracy: return {{"balanced_accuracy", evaluation.balanced_accuracy()}};
    case BestBy::log_loss: return {{"log_loss", evaluation.log_loss()}};
    case BestBy::f1: return {{"f1", evaluation.f1()}};
    case BestBy::rmse: return {{"rmse", evaluation.rmse()}};
    case BestBy::mae: return {{"mae", evaluation.mae()}};
    case BestBy::score:
    case BestBy::accuracy:
    case BestBy::mean_iou: break;
  }
  return std::nullopt;
}

}  // namespace

Figures run_figures(const Evaluation& evaluation, const TrainingConfig& training) {
  Figures figures = evaluation.figures();
  if (const auto asked = asked_figure(evaluation, training.best_by)) {
    std::erase_if(figures, [name = asked->first](const auto& one) { return one.first == name; });
    figures.insert(figures.begin(), *asked);
    if (asked->first == "rare_average_precision") {
      figures.emplace_back("average_precision", evaluation.average_precision());
    }
  }
  if (const std::vector<double> thresholds = evaluation.thresholds();
      training.threshold_by && thresholds.size() == 1) {
    figures.emplace_back("threshold", thresholds.front());
  }
  return figures;
}

std::string summary_lines(std::string_view split, const Evaluation& evaluation) {
  const Comparison comparison(evaluation);
  const std::string usual = evaluation.figures().front().first;
  std::string text;
  for (const Headline& one : comparison.headlines()) {
    text += fmt::format("\n{} {}: {}", split, one.label, plain_text(one.name, one.value));
    if (one.has_baseline()) {
      text += fmt::format(", against {} for {}", plain_text(one.name, one.baseline),
                          comparison.guess());
    }
    if (one.name == usual) break;  // only those that say more than the usual figure come before it
  }
  if (!comparison.verdict().empty()) text += '\n' + comparison.verdict();
  return text.substr(1);
}

}  // namespace lamina::training
