#pragma once

// Evaluates a network whose outputs are masks or pictures on the whole of each picture.

#include <functional>
#include <span>
#include <vector>

#include "loaders/examples.hpp"
#include "loaders/images/image_examples.hpp"

namespace lamina {

/// Null unless they are images that each have a mask or a picture as their label.
[[nodiscard]] const ImageExamples* as_image_pairs(const Examples* examples);

struct PictureError {
  /// Among those that were asked for.
  Index position = 0;
  /// One less the mask's own mean IoU, or the picture's RMSE.
  double error = 0;
};

struct PictureEvaluation {
  Evaluation evaluation;
  std::vector<PictureError> errors{};
};

/// Masks are counted at their own size. The score, and a picture's errors, are those of the
/// network's own outputs. `before_part` may be empty, and may throw to end the evaluation.
[[nodiscard]] PictureEvaluation evaluate_pictures(const MultiLayerNetwork& model,
                                                  const ImageExamples& set,
                                                  std::span<const Index> examples,
                                                  const std::function<void()>& before_part = {});

}  // namespace lamina
