#include "nn/tasks/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace lamina {
namespace {

/// Takes the scores of the examples that have a class, and of those that lack it.
std::vector<Ranking::Step> steps_of(std::vector<double> with, std::vector<double> without) {
  std::ranges::sort(with, std::greater());
  std::ranges::sort(without, std::greater());
  std::vector<Ranking::Step> steps;
  auto positive = with.begin();
  auto negative = without.begin();
  while (positive != with.end() || negative != without.end()) {
    const bool is_positive_next =
        negative == without.end() || (positive != with.end() && *positive > *negative);
    const double score = is_positive_next ? *positive : *negative;
    const auto is_lower = [score](double other) { return other < score; };
    positive = std::find_if(positive, with.end(), is_lower);
    negative = std::find_if(negative, without.end(), is_lower);
    steps.push_back({score, positive - with.begin(), negative - without.begin()});
  }
  return steps;
}

RankFigures overall_figures(const Evaluation& evaluation) {
  if (evaluation.classes() == 2 && !evaluation.is_multi_label()) {
    return Ranking(evaluation, 1).figures();
  }
  std::vector<RankFigures> classes(evaluation.classes());
  for (Index id = 0; id < evaluation.classes(); ++id)
    classes[id] = Ranking(evaluation, id).figures();
  return mean_ranks(classes);
}

}  // namespace

RankFigures mean_ranks(std::span<const RankFigures> classes) {
  RankFigures sums{0, 0};
  double count = 0;
  for (const RankFigures& one : classes) {
    if (std::isnan(one.roc_auc)) continue;
    sums.roc_auc += one.roc_auc;
    sums.average_precision += one.average_precision;
    ++count;
  }
  if (count == 0) return {};
  return {sums.roc_auc / count, sums.average_precision / count};
}

Ranking::Ranking(const Evaluation& evaluation, Index label) {
  const Index support = evaluation.support(label);
  if (support == 0 || support == evaluation.predictions_ || evaluation.unclassified() > 0) return;
  const bool is_binary = evaluation.task_.is_binary();
  const bool is_complement = is_binary && label == 0;
  std::vector<double> with;
  std::vector<double> without;
  for (Index i = is_binary ? 0 : label; i < std::ssize(evaluation.is_present_);
       i += evaluation.task_.channels()) {
    const double score = is_complement ? 1 - evaluation.kept_[i] : evaluation.kept_[i];
    if (std::isnan(score)) return;  // as the softmax of an infinite logit is
    (evaluation.is_present_[i] != is_complement ? with : without).push_back(score);
  }
  if (!with.empty() && !without.empty()) steps_ = steps_of(std::move(with), std::move(without));
}

// Tied examples enter together. So the ROC curve crosses them in a straight line, and they share
// one precision.
RankFigures Ranking::figures() const {
  if (steps_.empty()) return {};
  double area = 0;
  double precisions = 0;
  Step before;
  for (const Step& step : steps_) {
    area += static_cast<double>(step.negatives - before.negatives) *
            static_cast<double>(step.positives + before.positives) / 2;
    precisions += static_cast<double>(step.positives - before.positives) *
                  static_cast<double>(step.positives) /
                  static_cast<double>(step.positives + step.negatives);
    before = step;
  }
  const auto positives = static_cast<double>(before.positives);
  return {area / positives / static_cast<double>(before.negatives), precisions / positives};
}

double Evaluation::roc_auc(Index label) const { return Ranking(*this, label).figures().roc_auc; }

double Evaluation::average_precision(Index label) const {
  return Ranking(*this, label).figures().average_precision;
}

double Evaluation::roc_auc() const { return overall_figures(*this).roc_auc; }
double Evaluation::average_precision() const { return overall_figures(*this).average_precision; }

}  // namespace lamina
