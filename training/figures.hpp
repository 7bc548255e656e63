#pragma once

// What a run says of an evaluation.

#include <string>
#include <string_view>

#include <lamina/config.hpp>
#include <lamina/evaluation.hpp>
#include "nn/tasks/figure_names.hpp"

namespace lamina::training {

/// Those for the journal and an epoch's line: the evaluation's own, and what `training` asks for.
/// Unless `best_by` is the score, the accuracy or the mean IoU, its figure comes first.
[[nodiscard]] Figures run_figures(const Evaluation& evaluation, const TrainingConfig& training);

/// Lines such as "test accuracy: 0.9012, against 0.1000 for a constant guess", and any verdict.
[[nodiscard]] std::string summary_lines(std::string_view split, const Evaluation& evaluation);

}  // namespace lamina::training
