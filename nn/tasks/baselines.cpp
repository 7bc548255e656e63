// What the best constant guess would reach on an evaluation's labels. Each figure has its own best
// guess: the mean for the RMSE, the median for the MAE, the classes' shares for the log loss.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <lamina/evaluation.hpp>
#include "nn/tasks/task_of.hpp"

namespace lamina {
namespace {

constexpr double no_baseline = std::numeric_limits<double>::quiet_NaN();

/// Is NaN until it has a term.
class RunningMean {
 public:
  void add(double term) {
    sum_ += term;
    ++count_;
  }
  [[nodiscard]] double value() const { return count_ == 0 ? no_baseline : sum_ / count_; }

 private:
  double sum_ = 0;
  double count_ = 0;
};

double entropy_term(double share) { return share == 0 ? 0 : -share * std::log(share); }

/// Of always saying yes to a class with this share of the examples.
double f1_of_yes(double share) { return 2 * share / (1 + share); }

/// The mean distance from their median of every `stride`-th value, from the `first`.
double median_deviation(std::span<const double> rows, std::size_t first, std::size_t stride) {
  std::vector<double> values;
  for (std::size_t i = first; i < rows.size(); i += stride) values.push_back(rows[i]);
  if (values.empty() || std::ranges::any_of(values, [](double x) { return std::isnan(x); })) {
    return no_baseline;
  }
  const auto median = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, median);
  RunningMean deviation;
  for (const double value : values) deviation.add(std::abs(value - *median));
  return deviation.value();
}

}  // namespace

Figures Evaluation::class_baselines() const {
  double commonest = 0;
  double entropy = 0;
  double occurring = 0;
  RunningMean prevalence;
  for (Index id = 0; id < classes(); ++id) {
    const double part = share(support(id), predictions_);
    if (part == 0) continue;
    commonest = std::max(commonest, part);
    entropy += entropy_term(part);
    ++occurring;
    if (part < 1 && (classes() != 2 || id == 1)) prevalence.add(part);
  }
  occurring = std::max(occurring, 1.0);
  Figures all{{"accuracy", commonest},
              {"balanced_accuracy", 1 / occurring},
              {"f1", f1_of_yes(commonest) / occurring}};
  if (is_segmentation()) {
    all.emplace_back("mean_iou", commonest / occurring);
  } else if (task_.gives_probabilities()) {
    all.emplace_back("log_loss", entropy);
  }
  if (has_positions(task_)) return all;
  all.emplace_back("roc_auc", occurring > 1 ? 0.5 : no_baseline);
  all.emplace_back("average_precision", prevalence.value());
  return all;
}

Figures Evaluation::label_baselines() const {
  RunningMean f1_scores;
  RunningMean overlaps;
  RunningMean entropy;
  RunningMean prevalence;
  for (Index id = 0; id < classes(); ++id) {
    const double part = share(support(id), predictions_);
    entropy.add(entropy_term(part) + entropy_term(1 - part));
    if (part == 0) continue;
    f1_scores.add(f1_of_yes(part));
    overlaps.add(part);
    if (part < 1) prevalence.add(part);
  }
  Index commonest_set = 0;
  for (const auto& [hash, count] : label_sets_) commonest_set = std::max(commonest_set, count);
  const double chance = std::isnan(prevalence.value()) ? no_baseline : 0.5;
  Figures all{{"accuracy", share(commonest_set, predictions_)},
              {"balanced_accuracy", chance},
              {"f1", f1_scores.value()}};
  all.emplace_back(is_segmentation() ? "mean_iou" : "log_loss",
                   is_segmentation() ? overlaps.value() : entropy.value());
  if (has_positions(task_)) return all;
  all.emplace_back("roc_auc", chance);
  all.emplace_back("average_precision", prevalence.value());
  return all;
}

Figures Evaluation::number_baselines() const {
  const auto count = static_cast<double>(predictions_);
  RunningMean variance;
  RunningMean deviation;
  for (std::size_t id = 0; id < spreads_.size(); ++id) {
    const double unit = label_units_[id];
    variance.add(unit * unit * spreads_[id].squared_deviation / count);
    // A forecast's targets count from the last value, so they are the errors of repeating it.
    deviation.add(unit * (is_forecast_ ? spreads_[id].absolute_target / count
                                       : median_deviation(kept_, id, spreads_.size())));
  }
  return {{"rmse", is_forecast_ ? last_value_rmse() : std::sqrt(variance.value())},
          {"mae", deviation.value()}};
}

Figures Evaluation::baselines() const {
  if (is_regression()) return number_baselines();
  return is_multi_label() ? label_baselines() : class_baselines();
}

double Evaluation::baseline() const { return baselines().front().second; }

}  // namespace lamina
