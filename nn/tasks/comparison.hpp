#pragma once

// An evaluation beside a constant guess, as `eval`, the end of a run and the report show it.

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/evaluation.hpp>
#include "nn/tasks/ranking.hpp"

namespace lamina {

struct Headline {
  std::string name;   ///< in JSON
  std::string label;  ///< for people; it may hold a class's name
  double value = 0;
  double baseline = 0;

  [[nodiscard]] bool has_baseline() const { return !std::isnan(value) && !std::isnan(baseline); }
};

/// The rarest class among the labels, if the commonest has at least three times its examples.
[[nodiscard]] std::optional<Index> rare_class(const Evaluation& evaluation);

/// Making one sorts the scores of every class. It refers to the evaluation.
class detail::Comparison {
 public:
  explicit Comparison(const Evaluation& evaluation);

  /// The most telling comes first, which is never the accuracy if a class is rare.
  [[nodiscard]] const std::vector<Headline>& headlines() const { return headlines_; }
  /// As in "a constant guess".
  [[nodiscard]] std::string_view guess() const;
  /// Whether the model's decisions or numbers beat that guess.
  [[nodiscard]] bool is_better() const { return is_better_; }

  // Each is some plain sentences, or empty.
  /// What the headlines would hide: that the model is no better, or never predicts a class.
  [[nodiscard]] const std::string& verdict() const { return verdict_; }
  /// How probabilities became classes.
  [[nodiscard]] std::string decision() const;
  /// Why a figure is missing.
  [[nodiscard]] std::string omission() const;

  /// Whether the task has a ROC AUC and an average precision, though they may be NaN.
  [[nodiscard]] bool ranks_examples() const { return !of_classes_.empty(); }
  [[nodiscard]] RankFigures of_class(Index id) const {
    return ranks_examples() ? of_classes_[id] : RankFigures{};
  }
  [[nodiscard]] RankFigures mean_of_classes() const { return mean_ranks(of_classes_); }
  /// As the evaluation's own `roc_auc()` and `average_precision()`.
  [[nodiscard]] RankFigures overall() const { return has_two() ? of_class(1) : mean_of_classes(); }
  /// Of two classes: the rare one, or else class 1.
  [[nodiscard]] Index leading_class() const { return rare_class(evaluation_).value_or(1); }
  [[nodiscard]] bool has_two() const {
    return evaluation_.classes() == 2 && !evaluation_.is_multi_label();
  }

 private:
  void add(const std::string& name, double value);
  void add_ranks();
  void add_class_headlines();
  void judge_by_first();
  void judge_classes();
  [[nodiscard]] std::string never_predicted(std::string_view subject) const;
  [[nodiscard]] std::string ranking_advice() const;
  [[nodiscard]] std::string name_of_class(Index id) const;

  const Evaluation& evaluation_;
  Figures baselines_;
  std::vector<RankFigures> of_classes_;
  std::vector<Headline> headlines_;
  bool is_better_ = false;
  std::string verdict_;
};

using detail::Comparison;

}  // namespace lamina
