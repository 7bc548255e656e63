#pragma once

#include <string>
#include <vector>

#include "nn/runtime/engine.hpp"
#include "validation/trial.hpp"

namespace lamina::validation {

/// Runs the four phases for trials that have the same data. The reference runs once for all of
/// them, a pass at a time, so that only one recording is in memory.
void run_phases(const Engine& network, std::vector<Trial*> trials, const ValidationOptions& options,
                std::vector<std::string>& notes);

}  // namespace lamina::validation
