#pragma once

// How well the scores of one class rank its examples above the others, at any threshold.

#include <limits>
#include <span>
#include <vector>

#include <lamina/evaluation.hpp>

namespace lamina {

/// Each is NaN where it is undefined.
struct RankFigures {
  double roc_auc = std::numeric_limits<double>::quiet_NaN();
  double average_precision = std::numeric_limits<double>::quiet_NaN();
};

/// The means over the classes that have them.
[[nodiscard]] RankFigures mean_ranks(std::span<const RankFigures> classes);

class detail::Ranking {
 public:
  /// The examples whose score is at least this: those of the class, and the others.
  struct Step {
    double score = 0;
    Index positives = 0;
    Index negatives = 0;
  };

  /// Sorts the kept scores of the class. Throws InputError if there is no such class.
  Ranking(const Evaluation& evaluation, Index label);

  /// One for each distinct score, from the highest. There are none if the figures are undefined.
  [[nodiscard]] std::span<const Step> steps() const { return steps_; }
  [[nodiscard]] RankFigures figures() const;

  /// The examples that the evaluation's own decisions gave the class. The score is not set.
  [[nodiscard]] static Step decisions(const Evaluation& evaluation, Index label) {
    const Evaluation::Counts& counts = evaluation.counts_of(label);
    return {.positives = counts.correct, .negatives = counts.predicted - counts.correct};
  }
  [[nodiscard]] static bool has_scores(const Evaluation& evaluation) {
    return evaluation.keeps_examples_;
  }
  /// What the evaluation's outputs mean.
  [[nodiscard]] static const Task& task_of(const Evaluation& evaluation) {
    return evaluation.task_;
  }

 private:
  std::vector<Step> steps_;
};

using detail::Ranking;

}  // namespace lamina
