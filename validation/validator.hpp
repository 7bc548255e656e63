#pragma once

#include <span>
#include <vector>

#include "nn/runtime/engine.hpp"
#include "validation/trial.hpp"

namespace lamina::validation {

/// Runs trials, which may test any back end, from the state of `network`.
[[nodiscard]] ValidationReport run_trials(const Engine& network, std::span<Trial> trials,
                                          const ValidationOptions& options);

/// The report's `environment`.
[[nodiscard]] std::map<std::string, std::string> describe_environment(
    std::span<const Trial> trials);

}  // namespace lamina::validation
