#pragma once

// `training.threshold_by`: each validation chooses the decision thresholds of its weights.

#include <string>
#include <vector>

#include <lamina/config.hpp>
#include <lamina/network.hpp>
#include "training/report/inspection.hpp"

namespace lamina::training {

/// Throws InputError if the key is set, and the task has no threshold or the config gives one.
void check_threshold_by(const Config& config, const Task& task);

/// Chooses the thresholds on the inspected examples, and counts those again by them.
[[nodiscard]] std::vector<double> decide_again(Inspection& inspection, ThresholdBy measure);

/// Why some thresholds stay at 0.5, or nothing if all can be chosen.
[[nodiscard]] std::string threshold_warning(const Evaluation& validation);

/// As `set_thresholds`, without the checks of a whole vocabulary that each epoch would repeat.
void keep_thresholds(MultiLayerNetwork& network, const std::vector<double>& thresholds);

}  // namespace lamina::training
