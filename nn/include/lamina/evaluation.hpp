#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <lamina/layers/output.hpp>
#include <lamina/task.hpp>
#include <lamina/tensor.hpp>

namespace lamina {

struct Preprocessing;
namespace detail {
class Comparison;
class Evaluator;
class Ranking;
struct PictureEvaluator;
}  // namespace detail

/// Named numbers, in the order to show them.
using Figures = std::vector<std::pair<std::string, double>>;

/// How well some predictions meet their labels. A ratio with nothing to count is 0, and a measure
/// that does not apply to the task is NaN. A single sigmoid output counts as two classes, which
/// part at 0.5 unless the model has a threshold. Where the outputs have positions, each labelled
/// one counts as a prediction.
class Evaluation {
 public:
  /// An empty one, for predictions of your own. The names default to "0", "1" and so on.
  explicit Evaluation(const Task& task, std::vector<std::string> class_names = {});
  /// Counts a batch. `predictions` are the task's outputs or, for classes, may be class ids. Throws
  /// InputError, and counts nothing, if they or the labels do not fit.
  void add(TensorView predictions, TensorView labels);

  [[nodiscard]] Index classes() const { return task_.classes(); }
  [[nodiscard]] Index examples() const { return examples_; }
  /// The mean loss per example, plus the l1 and l2 penalty. NaN for predictions of your own.
  [[nodiscard]] double score() const;
  [[nodiscard]] double accuracy() const;
  /// The predictions that name no class, because an output is NaN. They count as wrong, and are in
  /// no cell of `confusion`.
  [[nodiscard]] Index unclassified() const { return unclassified_; }
  /// The share of examples whose class is among their `k` best outputs, as `top_k` ranks them.
  /// Throws InputError if `k` is below 1.
  [[nodiscard]] double top_k_accuracy(Index k) const;
  /// How many examples of the class `actual` were taken for `predicted`.
  [[nodiscard]] Index confusion(Index actual, Index predicted) const;
  /// Those counts that are not 0, under the pair (actual, predicted).
  [[nodiscard]] const std::map<std::pair<Index, Index>, Index>& confusion() const& {
    return confusion_;
  }
  [[nodiscard]] std::map<std::pair<Index, Index>, Index> confusion() && { return confusion_; }

  [[nodiscard]] double precision(Index label) const;
  [[nodiscard]] double recall(Index label) const;
  [[nodiscard]] double f1(Index label) const;
  /// Means over the classes that occur, as a label or as a prediction.
  [[nodiscard]] double precision() const;
  [[nodiscard]] double recall() const;
  [[nodiscard]] double f1() const;

  /// How many of the labels are of this class.
  [[nodiscard]] Index support(Index label) const { return counts_of(label).actual; }

  /// The mean recall of the classes that occur as a label. For several labels, it is the mean of
  /// each one's own, over those that some examples have and others lack.
  [[nodiscard]] double balanced_accuracy() const;
  /// The mean cross-entropy of the labels, with no weights, smoothing or penalty. For several
  /// labels, it is the mean over them too. Masks have none.
  [[nodiscard]] double log_loss() const;
  /// One class against the rest. They are NaN unless some examples are of it and others are not, if
  /// an output is NaN, and if the scores were too many to keep, as those of positions always are.
  [[nodiscard]] double roc_auc(Index label) const;
  [[nodiscard]] double average_precision(Index label) const;
  /// For two classes, those of class 1. Otherwise, means over the classes that have them.
  [[nodiscard]] double roc_auc() const;
  [[nodiscard]] double average_precision() const;

  /// What the probability of class 1 of two, or of each of several labels, had to pass. It is empty
  /// where the likeliest class was taken.
  [[nodiscard]] std::vector<double> thresholds() const;
  /// The same predictions, decided by other thresholds: one for two classes, and for several labels
  /// one for each or one for all. Throws InputError if they do not suit, or no scores were kept.
  [[nodiscard]] Evaluation at_thresholds(const std::vector<double>& thresholds) const;

  /// Whether each pixel has a class. A class's Dice coefficient is then its F1.
  [[nodiscard]] bool is_segmentation() const { return task_.has_pixels() && !is_regression(); }
  /// Intersection over union, and its mean over the classes that occur.
  [[nodiscard]] double iou(Index label) const;
  [[nodiscard]] double mean_iou() const { return mean_of(&Evaluation::iou); }

  /// Whether an example may be in several classes, or in none. Each output is
  /// then judged alone at its threshold, for precision, recall and F1, and `accuracy` asks for all
  /// to be right. `confusion` and `top_k_accuracy` know only an example's first class.
  [[nodiscard]] bool is_multi_label() const { return kind_ == TaskKind::multi_label; }

  /// Whether the labels are numbers. If so, these three are the measures that
  /// apply. Each covers all outputs, in the label's own units.
  [[nodiscard]] bool is_regression() const { return kind_ == TaskKind::regression; }
  [[nodiscard]] double rmse() const;
  [[nodiscard]] double mae() const;
  /// The mean of each output's R². A constant target gives 1 if it is met exactly, and else 0.
  [[nodiscard]] double r2() const;
  /// "rmse", "mae" and "r2" of one output. Throws InputError unless it has counted such numbers.
  [[nodiscard]] Figures figures_of(Index output) const;
  /// For a forecast, in the place of `r2`: the RMSE of repeating each window's last value.
  [[nodiscard]] double last_value_rmse() const;

  /// The accuracy or the RMSE of the best constant guess for these labels: the commonest class, or
  /// their mean. For a forecast, the guess is each window's last value.
  [[nodiscard]] double baseline() const;
  /// The same for each figure that applies, under its name in JSON.
  [[nodiscard]] Figures baselines() const;

  /// "accuracy", or "rmse", "mae" and "r2" or "last_value_rmse"; and then "score". A segmentation
  /// adds "mean_iou", which leads for mask files, as "f1" does for an image table's several labels.
  [[nodiscard]] Figures figures() const;
  /// What `lamina eval` prints, without and with `--json`. A `top_k` above 0 adds that accuracy.
  [[nodiscard]] std::string to_text(Index top_k = 0) const;
  [[nodiscard]] std::string to_json(Index top_k = 0) const;

 private:
  friend detail::Comparison;
  friend detail::Evaluator;
  friend detail::Ranking;
  friend detail::PictureEvaluator;

  struct Counts {
    Index actual = 0;
    Index predicted = 0;
    Index correct = 0;
  };

  /// Of one output's targets and errors.
  struct Spread {
    double mean = 0;
    double squared_deviation = 0;
    double squared_error = 0;
    double absolute_error = 0;
    double absolute_target = 0;

    [[nodiscard]] double r2() const;
  };

  using Row = std::span<const double>;

  Evaluation(const Task& task, std::vector<std::string> class_names, double penalty,
             const Preprocessing& preprocessing);
  /// `examples` is the size of their first axis, unless their steps have been packed into one.
  void count(TensorView outputs, TensorView labels, double mean_loss, Index examples);
  void count_pixels(TensorView outputs, TensorView labels);
  void count_positions(TensorView outputs, TensorView labels);
  /// The `scores` are the outputs, with logits turned into probabilities.
  void count_position(Row outputs, Row scores, Row targets);
  void count_decision(Row outputs, Row scores, Row targets);
  void count_class(Index actual, Index predicted, Index rank);
  void count_unclassified(Row targets);
  void count_each_output(Row scores, Row targets);
  void count_label_set(Row targets);
  void add_errors(Row outputs, Row targets);
  void add_log_loss(Row outputs, Row scores, Row targets);
  /// Returns false, and lets go of all that was kept, once there is too much.
  bool keep(Row values);
  void keep_scores(Row scores, Row targets);
  [[nodiscard]] Index class_of(Row targets) const;
  [[nodiscard]] Figures class_baselines() const;
  [[nodiscard]] Figures label_baselines() const;
  [[nodiscard]] Figures number_baselines() const;
  [[nodiscard]] double share(Index part, Index whole) const;
  [[nodiscard]] double mean_error(double Spread::* error, int power) const;
  [[nodiscard]] const Counts& counts_of(Index label) const;
  [[nodiscard]] double mean_of(double (Evaluation::*measure)(Index) const) const;

  Task task_;
  std::optional<TaskKind> kind_;
  std::vector<std::string> class_names_;
  std::vector<Counts> counts_;
  std::vector<Counts> counts_by_output_;
  std::vector<Spread> spreads_;
  std::vector<Index> ranks_;  // how many predictions had their class first, second and so on
  std::map<std::pair<Index, Index>, Index> confusion_;  // sparse, for many classes
  Index examples_ = 0;
  Index predictions_ = 0;
  Index all_outputs_correct_ = 0;
  Index unclassified_ = 0;
  double total_loss_ = 0;
  double penalty_;
  std::vector<double> label_units_;  // one unit of each output, in its label's own
  std::vector<double> thresholds_;   // of each output
  bool is_forecast_;
  bool is_text_;
  bool names_outputs_;
  bool is_of_mask_files_;
  std::optional<double> threshold_;  // of class 1 of two
  double class_log_loss_ = 0;        // these two are sums over the predictions
  double label_log_loss_ = 0;
  double least_probability_ = 0;               // the outputs' own precision
  std::map<std::uint64_t, Index> label_sets_;  // how often each occurs, by its hash
  bool keeps_examples_;
  std::vector<double> kept_;      // a row for each example: its scores, or a regression's targets
  std::vector<bool> is_present_;  // for each kept score, whether the example has its class
};

/// The figure that a decision threshold is to make highest. For two classes, `f1` is that of the
/// rarer one. Each of several labels is judged alone.
enum class ThresholdBy { f1, balanced_accuracy, accuracy };

/// The thresholds that do best on the evaluated examples: one for two classes, or one for each of
/// several labels. Ties go to the one nearest to 0.5, and where `roc_auc` is NaN it is 0.5. Throws
/// InputError for other tasks.
[[nodiscard]] std::vector<double> choose_thresholds(const Evaluation& evaluation,
                                                    ThresholdBy measure);

}  // namespace lamina
