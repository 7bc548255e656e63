#pragma once

#include <span>
#include <string>

#include <lamina/evaluation.hpp>
#include "nn/tasks/comparison.hpp"

namespace lamina::training {

/// The report's sections on a classifier: the confusion matrix, the commonest confusions and the
/// figures of each class.
[[nodiscard]] std::string class_sections(const Evaluation& evaluation, const Comparison& comparison,
                                         std::span<const std::string> names);

// The first two of those alone.
[[nodiscard]] std::string confusion_matrix_section(const Evaluation& evaluation,
                                                   std::span<const std::string> names);
[[nodiscard]] std::string commonest_confusions(const Evaluation& evaluation,
                                               std::span<const std::string> names);

}  // namespace lamina::training
