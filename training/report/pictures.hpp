#pragma once

// The parts of the report that show what a network makes of single pictures.

#include <optional>
#include <string>

#include "loaders/images/grad_cam.hpp"
#include "training/report/inspection.hpp"

namespace lamina::training {

/// The figures of each class, and the worst masks laid over their pictures.
[[nodiscard]] std::string mask_sections(const Inspection& inspection,
                                        const MultiLayerNetwork& model);
/// The worst pictures that the model makes, beside their inputs and targets.
[[nodiscard]] std::string picture_sections(const Inspection& inspection,
                                           const MultiLayerNetwork& model);

/// Grad-CAM for the mistakes on one set.
class Explainer {
 public:
  /// It refers to both.
  Explainer(const MultiLayerNetwork& model, const EvaluationSet& set);

  /// False unless the examples are pictures, and the model can be explained.
  [[nodiscard]] bool can_explain() const { return grad_cam_.has_value(); }
  /// An <img>, or nothing if the picture can no longer be read.
  [[nodiscard]] std::string overlay(const Mistake& mistake) const;

 private:
  const MultiLayerNetwork& model_;
  const EvaluationSet& set_;
  std::optional<GradCam> grad_cam_;
};

[[nodiscard]] std::string image_element(const EncodedImage& image);

}  // namespace lamina::training
