#include "training/report/labels.hpp"

#include <fmt/core.h>

#include <cmath>
#include <optional>
#include <vector>

#include "training/report/html.hpp"

namespace lamina::training {

std::string label_section(const Evaluation& evaluation, const Comparison& comparison,
                          std::span<const std::string> names) {
  const std::vector<double> thresholds = evaluation.thresholds();
  std::optional<Evaluation> best;
  std::vector<double> best_thresholds;
  if (Ranking::has_scores(evaluation)) {
    best_thresholds = choose_thresholds(evaluation, ThresholdBy::f1);
    best = evaluation.at_thresholds(best_thresholds);
  }
  HtmlTable table({"label", ">examples", ">threshold", ">precision", ">recall", ">F1", ">ROC AUC",
                   ">average precision", ">best threshold", ">F1 there"});
  for (Index id = 0; id < evaluation.classes(); ++id) {
    const RankFigures ranks = comparison.of_class(id);
    const bool is_ranked = !std::isnan(ranks.roc_auc);
    table.add({names[id], count_text(evaluation.support(id)), fmt::format("{}", thresholds[id]),
               ratio_text(evaluation.precision(id)), ratio_text(evaluation.recall(id)),
               ratio_text(evaluation.f1(id)), ratio_text(ranks.roc_auc),
               ratio_text(ranks.average_precision),
               best && is_ranked ? fmt::format("{}", best_thresholds[id]) : "–",
               best && is_ranked ? ratio_text(best->f1(id)) : "–"});
  }
  const RankFigures means = comparison.mean_of_classes();
  table.add({"mean", "", "", ratio_text(evaluation.precision()), ratio_text(evaluation.recall()),
             ratio_text(evaluation.f1()), ratio_text(means.roc_auc),
             ratio_text(means.average_precision), "", ""});
  return fmt::format(
      "<h3>Each label</h3><p class='note'>An example may have several labels, so each is judged "
      "alone, and the accuracy asks for all to be right. The best threshold is the one with the "
      "highest F1 on these examples; data.thresholds sets it, and training.threshold_by chooses "
      "it on the validation data.</p>\n{}",
      table.html());
}

}  // namespace lamina::training
