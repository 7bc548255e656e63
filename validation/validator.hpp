#pragma once

#include <span>
#include <vector>

#include "nn/runtime/engine.hpp"
#include "validation/trial.hpp"

namespace lamina::validation {

constexpr Index training_steps = 6;

/// Runs trials, which may test any back end, from the state of `network`. They were made with these
/// options. The training phase takes `steps`.
[[nodiscard]] ValidationReport run_trials(const Engine& network, std::span<Trial> trials,
                                          const ValidationOptions& options,
                                          Index steps = training_steps);

/// The report's `environment`.
[[nodiscard]] std::map<std::string, std::string> describe_environment(
    std::span<const Trial> trials);

}  // namespace lamina::validation
