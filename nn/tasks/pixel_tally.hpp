#pragma once

// Counts the classes of many pixels at once, for an Evaluation.

#include <cmath>
#include <span>
#include <vector>

#include <lamina/evaluation.hpp>

namespace lamina {

/// It keeps a dense matrix of confusions, and so is for a few hundred classes at most.
class PixelTally {
 public:
  explicit PixelTally(Index classes)
      : classes_(classes), cells_(classes * (classes + 1)), ranks_(classes) {}

  /// `scores` has a plane for each class, with a value for each of the `labels`. A label that is no
  /// class id is passed over.
  template <class Score, class Label>
  void add(std::span<const Score> scores, std::span<const Label> labels) {
    const Index area = std::ssize(labels);
    for (Index p = 0; p < area; ++p) {
      const auto actual = static_cast<Index>(labels[p]);
      if (actual >= 0 && actual < classes_) add_pixel(&scores[p], area, actual);
    }
  }

  /// The mean of the IoU of the classes that occur, or 1 if none does.
  [[nodiscard]] double mean_iou() const {
    double sum = 0;
    Index occurring = 0;
    for (Index id = 0; id < classes_; ++id) {
      Index either = count(id, classes_) - count(id, id);
      for (Index other = 0; other < classes_; ++other)
        either += count(id, other) + count(other, id);
      if (either == 0) continue;
      sum += static_cast<double>(count(id, id)) / static_cast<double>(either);
      ++occurring;
    }
    return occurring == 0 ? 1 : sum / static_cast<double>(occurring);
  }

  /// A `predicted` that is the number of classes stands for outputs that are NaN.
  [[nodiscard]] Index count(Index actual, Index predicted) const {
    return cells_[actual * (classes_ + 1) + predicted];
  }
  /// How many pixels had their class first, second and so on.
  [[nodiscard]] std::span<const Index> ranks() const { return ranks_; }

 private:
  template <class Score>
  void add_pixel(const Score* scores, Index stride, Index actual) {
    const Score own = scores[actual * stride];
    Score highest = scores[0];
    Index best = 0;
    Index rank = 0;
    bool has_nan = false;
    for (Index id = 0; id < classes_; ++id) {
      const Score score = scores[id * stride];
      has_nan |= std::isnan(score);
      rank += (id < actual ? score >= own : score > own) ? 1 : 0;
      best = score > highest ? id : best;
      highest = score > highest ? score : highest;
    }
    ++cells_[actual * (classes_ + 1) + (has_nan ? classes_ : best)];
    if (!has_nan) ++ranks_[rank];
  }

  Index classes_;
  std::vector<Index> cells_;
  std::vector<Index> ranks_;
};

/// For the evaluation of whole pictures, of which a network sees resized copies or tiles.
struct detail::PictureEvaluator {
  static void add(Evaluation& evaluation, const PixelTally& pixels);
  /// Keeps a class that no label may have out of the means. To predict it stays a mistake.
  static void leave_out(Evaluation& evaluation, Index id) { evaluation.counts_[id] = {}; }
  /// Gives `whole` the score of `parts`, and the number of its pictures.
  static void finish(Evaluation& whole, const Evaluation& parts, Index pictures);
};

}  // namespace lamina
