#include "nn/tasks/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/limits.hpp"
#include "core/text.hpp"
#include "nn/tasks/figure_names.hpp"
#include "nn/tasks/task_of.hpp"
#include "nn/tasks/thresholds.hpp"

namespace lamina {
namespace {

/// Below this, a gain in accuracy hides that a rare class is mostly missed.
constexpr double poor_recall = 0.25;

/// The ids of the rarest and the commonest class that occur as a label.
struct ExtremeClasses {
  Index rarest = 0;
  Index commonest = 0;

  explicit ExtremeClasses(const Evaluation& evaluation) {
    for (Index id = 0; id < evaluation.classes(); ++id) {
      const Index support = evaluation.support(id);
      const Index least = evaluation.support(rarest);
      if (support > evaluation.support(commonest)) commonest = id;
      if (support > 0 && (least == 0 || support < least)) rarest = id;
    }
  }
};

/// Whether a share over that many examples is more than two standard errors above `chance`.
bool is_past_chance(double value, double chance, double variance, Index examples) {
  return value - chance > 2 * std::sqrt(variance / static_cast<double>(examples));
}

}  // namespace

std::optional<Index> rare_class(const Evaluation& evaluation) {
  if (evaluation.is_regression() || evaluation.is_multi_label()) return std::nullopt;
  const ExtremeClasses classes(evaluation);
  const Index least = evaluation.support(classes.rarest);
  if (least == 0 || evaluation.support(classes.commonest) < 3 * least) return std::nullopt;
  return classes.rarest;
}

Comparison::Comparison(const Evaluation& evaluation)
    : evaluation_(evaluation), baselines_(evaluation.baselines()) {
  if (evaluation.is_regression()) {
    add("rmse", evaluation.rmse());
    add("mae", evaluation.mae());
  } else if (evaluation.is_text_) {
    add("log_loss", evaluation.log_loss());
    add("accuracy", evaluation.accuracy());
  } else if (evaluation.is_segmentation()) {
    add("mean_iou", evaluation.mean_iou());
    add("accuracy", evaluation.accuracy());
    add("balanced_accuracy", evaluation.balanced_accuracy());
  } else {
    add_class_headlines();
    if (!evaluation.is_multi_label()) {
      judge_classes();
      return;
    }
  }
  judge_by_first();
}

void Comparison::add(const std::string& name, double value) {
  headlines_.push_back(
      {name, std::string(label_of(name)), value,
       find_figure(baselines_, name).value_or(std::numeric_limits<double>::quiet_NaN())});
}

void Comparison::add_class_headlines() {
  const bool has_rare = rare_class(evaluation_).has_value();
  const bool has_several = evaluation_.is_multi_label();
  const bool ranks_first = has_rare && has_two() && evaluation_.keeps_examples_;
  if (has_several) add("f1", evaluation_.f1());
  if (!has_several && !has_rare) add("accuracy", evaluation_.accuracy());
  if (ranks_first) add_ranks();
  add("balanced_accuracy", evaluation_.balanced_accuracy());
  if (!ranks_first) add_ranks();
  if (has_several || has_rare) add("accuracy", evaluation_.accuracy());
  if (has_several) headlines_.back().label += ", with all labels right";
  if (evaluation_.task_.gives_probabilities()) add("log_loss", evaluation_.log_loss());
}

void Comparison::add_ranks() {
  if (has_positions(evaluation_.task_)) return;
  for (Index id = 0; id < evaluation_.classes(); ++id) {
    of_classes_.push_back(Ranking(evaluation_, id).figures());
  }
  add("average_precision", overall().average_precision);
  if (has_two()) {
    const Index id = leading_class();
    Headline& headline = headlines_.back();
    headline.label += " of " + name_of_class(id);
    headline.value = of_class(id).average_precision;
    headline.baseline = evaluation_.share(evaluation_.support(id), evaluation_.predictions_);
    if (id == 0) headline.name = "rare_average_precision";
  }
  add("roc_auc", overall().roc_auc);
}

std::string_view Comparison::guess() const {
  return evaluation_.is_forecast_ ? "repeating the last value" : "a constant guess";
}

void Comparison::judge_by_first() {
  const Headline& first = headlines_.front();
  const bool is_error = first.name == "rmse" || first.name == "log_loss";
  is_better_ = is_error ? first.value < first.baseline : first.value > first.baseline;
  if (is_better_ || std::isnan(first.baseline)) return;
  std::string how = ": always giving the commonest class";
  if (evaluation_.is_multi_label()) how = ": always giving every label";
  if (evaluation_.is_text_) how = ": going by how common each character is";
  if (evaluation_.is_regression()) how = ": always giving the labels' mean";
  verdict_ = fmt::format("The model is no better than {}{}.{}", guess(),
                         evaluation_.is_forecast_ ? "" : how, ranking_advice());
}

// Class weights and thresholds give up accuracy on purpose, so it does not decide alone.
void Comparison::judge_classes() {
  const ExtremeClasses classes(evaluation_);
  const std::string commonest = name_of_class(classes.commonest);
  const Index least = evaluation_.support(classes.rarest);
  if (least == 0) return;
  if (least == evaluation_.predictions_) {
    verdict_ =
        fmt::format("Every label is {}, so no model could beat a constant guess.", commonest);
    return;
  }
  const double chance = find_figure(baselines_, "balanced_accuracy").value_or(0);
  const bool is_more_accurate = evaluation_.accuracy() > evaluation_.baseline();
  const bool finds_rare_classes =
      rare_class(evaluation_) &&
      is_past_chance(evaluation_.balanced_accuracy(), chance, chance * chance / 4, least);
  is_better_ = is_more_accurate || finds_rare_classes;
  const std::string never = never_predicted(" It");
  if (!is_better_) {
    verdict_ = fmt::format("The model is no better than a constant guess: always giving {}.{}{}",
                           commonest, never, ranking_advice());
  } else if (!is_more_accurate) {
    verdict_ = fmt::format(
        "The model is no more accurate than always giving {}, but it finds {:.0f}% of {}.{}",
        commonest, 100 * evaluation_.recall(classes.rarest), name_of_class(classes.rarest), never);
  } else if (!never.empty()) {
    verdict_ = never_predicted("The model");
  } else if (rare_class(evaluation_) && evaluation_.recall(classes.rarest) < poor_recall) {
    verdict_ = fmt::format("The model finds only {} of the {} examples of {}.{}",
                           evaluation_.confusion(classes.rarest, classes.rarest), least,
                           name_of_class(classes.rarest), ranking_advice());
  } else if (const double usual = evaluation_.baseline();
             !finds_rare_classes &&
             !is_past_chance(evaluation_.accuracy(), usual, usual * (1 - usual),
                             evaluation_.predictions_)) {
    verdict_ = fmt::format(
        "On so few examples, the model may be no better than a constant guess: chance alone could "
        "give its gain over always giving {}.",
        commonest);
  }
}

std::string Comparison::never_predicted(std::string_view subject) const {
  std::vector<Index> ids;
  for (Index id = 0; id < evaluation_.classes(); ++id) {
    if (evaluation_.support(id) > 0 && evaluation_.counts_of(id).predicted == 0) ids.push_back(id);
  }
  if (ids.empty()) return {};
  const std::string first = name_of_class(ids.front());
  if (ids.size() == 1) return fmt::format("{} never predicts {}.", subject, first);
  return fmt::format("{} never predicts {} of the classes, such as {}.", subject, ids.size(),
                     first);
}

std::string Comparison::ranking_advice() const {
  constexpr double useful_roc_auc = 0.7;
  const double roc_auc = overall().roc_auc;
  const Index least = evaluation_.support(ExtremeClasses(evaluation_).rarest);
  // For scores that are noise, the variance is about 1 / 12 over the examples of the rarer side.
  if (!is_past_chance(roc_auc, 0.5, 1.0 / 12, least) || roc_auc < useful_roc_auc) return {};
  const bool takes_thresholds =
      evaluation_.is_multi_label() || has_two_classes(evaluation_.task_, evaluation_.kind_);
  return fmt::format(" Yet it ranks the examples well, with a ROC AUC of {:.2f}, so {}.", roc_auc,
                     takes_thresholds
                         ? "another threshold may help: training.threshold_by chooses one"
                         : R"("class_weights": "balanced" on the last layer may help)");
}

std::string Comparison::decision() const {
  const std::vector<double> thresholds = evaluation_.thresholds();
  if (evaluation_.is_multi_label()) {
    const bool are_usual = std::ranges::count(thresholds, 0.5) == std::ssize(thresholds);
    return are_usual ? "" : "Each label is predicted where its probability is above its threshold.";
  }
  if (!has_two() || !ranks_examples()) return {};
  if (thresholds.empty()) return fmt::format("The positive class is {}.", name_of_class(1));
  return fmt::format(
      "The positive class is {}, which is predicted where its probability is above the threshold "
      "of {}.",
      name_of_class(1), thresholds.front());
}

std::string Comparison::omission() const {
  if (!ranks_examples()) return {};
  const std::string_view figures = "ROC AUC and average precision";
  if (!evaluation_.keeps_examples_) {
    return fmt::format("{} are left out, because examples times outputs is past the limit of {}.",
                       figures, limits::kept_scores);
  }
  if (evaluation_.unclassified() > 0) {
    return fmt::format("{} are undefined, because some outputs are NaN.", figures);
  }
  const auto undefined = std::ranges::count_if(
      of_classes_, [](const RankFigures& one) { return std::isnan(one.roc_auc); });
  if (undefined == 0) return {};
  if (undefined == std::ssize(of_classes_)) {
    return fmt::format("{} are undefined without examples both in and out of a class.", figures);
  }
  return fmt::format(
      "{} are undefined for a class that no example has, or all do, so their means leave out {} of "
      "the {}.",
      figures, undefined, of_classes_.size());
}

std::string Comparison::name_of_class(Index id) const {
  return fmt::format("\"{}\"", printable(evaluation_.class_names_[id]));
}

}  // namespace lamina
