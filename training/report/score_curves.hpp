#pragma once

#include <span>
#include <string>

#include <lamina/evaluation.hpp>
#include "nn/tasks/comparison.hpp"

namespace lamina::training {

/// The ROC, precision-recall and calibration curves: of the leading one of two classes, or else of
/// the few weakest. It is empty if no class has a ROC AUC.
[[nodiscard]] std::string score_curves(const Evaluation& evaluation, const Comparison& comparison,
                                       std::span<const std::string> names);

}  // namespace lamina::training
