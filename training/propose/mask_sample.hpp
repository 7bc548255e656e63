#pragma once

// What a proposal must know of the shapes in some masks.

#include <vector>

#include "loaders/images/pair_source.hpp"

namespace lamina::training {

struct ClassCounts {
  /// For each class.
  std::vector<double> pixels{};
  std::vector<Index> masks{};
  double labelled = 0;
  double unlabelled = 0;
};
[[nodiscard]] ClassCounts count_classes(const MaskSurvey& survey);

/// A few masks from all over a set.
class MaskSample {
 public:
  MaskSample(const MaskSurvey& survey, int threads);

  /// The mean IoU that the masks keep with themselves, if they are shrunk by that factor and
  /// enlarged again. It leaves out the commonest class, which is usually the background.
  [[nodiscard]] double iou_at(double scale) const;
  /// Whether some class is nearly always left of the middle, or right of it, as a left lung is.
  [[nodiscard]] bool has_sides() const;

 private:
  std::vector<Picture> masks_;
  Index classes_;
};

}  // namespace lamina::training
