#pragma once

#include <span>
#include <string>

#include <lamina/evaluation.hpp>
#include "nn/tasks/comparison.hpp"

namespace lamina::training {

/// What the report shows of several labels: how each does at its threshold, and at the best one.
[[nodiscard]] std::string label_section(const Evaluation& evaluation, const Comparison& comparison,
                                        std::span<const std::string> names);

}  // namespace lamina::training
