#include "training/report/labels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "training/report/html.hpp"

namespace lamina::training {

void LabelRecord::add(std::span<const double> probabilities, std::span<const double> targets) {
  histograms_.resize(probabilities.size());
  for (std::size_t id = 0; id < probabilities.size(); ++id) {
    const auto step = static_cast<Index>(std::clamp(probabilities[id] * steps, 0.0, steps - 1.0));
    ++histograms_[id][step][targets[id] >= 0.5 ? 1 : 0];
  }
}

std::pair<double, double> LabelRecord::best_threshold(const Histogram& histogram) {
  Index actual = 0;
  for (const auto& counts : histogram) actual += counts[1];
  std::pair best{0.5, 0.0};
  Index predicted = 0;
  Index correct = 0;
  for (Index step = steps - 1; step > 0 && actual > 0; --step) {
    predicted += histogram[step][0] + histogram[step][1];
    correct += histogram[step][1];
    const double threshold = static_cast<double>(step) / steps;
    const double f1 = static_cast<double>(2 * correct) / static_cast<double>(actual + predicted);
    const bool is_nearer = std::abs(threshold - 0.5) < std::abs(best.first - 0.5);
    if (f1 > best.second || (f1 == best.second && is_nearer)) best = {threshold, f1};
  }
  return best;
}

std::string LabelRecord::html(const Evaluation& evaluation, const MultiLayerNetwork& model) const {
  HtmlTable table({"label", ">examples", ">threshold", ">precision", ">recall", ">F1",
                   ">best threshold", ">F1 there"});
  for (Index id = 0; id < evaluation.classes(); ++id) {
    std::vector<std::string> row{model.class_names()[id],
                                 count_text(evaluation.support(id)),
                                 fmt::format("{:.2f}", model.preprocessing().threshold(id)),
                                 ratio_text(evaluation.precision(id)),
                                 ratio_text(evaluation.recall(id)),
                                 ratio_text(evaluation.f1(id)),
                                 "–",
                                 "–"};
    if (id < std::ssize(histograms_) && evaluation.support(id) > 0) {
      const auto [threshold, f1] = best_threshold(histograms_[id]);
      row[6] = fmt::format("{:.2f}", threshold);
      row[7] = ratio_text(f1);
    }
    table.add(row);
  }
  table.add({"mean", "", "", ratio_text(evaluation.precision()), ratio_text(evaluation.recall()),
             ratio_text(evaluation.f1()), "", ""});
  return fmt::format(
      "<h3>Each label</h3><p class='note'>An example may have several labels, so each is judged "
      "alone, and the accuracy asks for all to be right. The best threshold is the one with the "
      "highest F1 on these examples; data.thresholds sets it.</p>\n{}",
      table.html());
}

}  // namespace lamina::training
