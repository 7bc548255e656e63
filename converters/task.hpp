#pragma once

// What an imported network's outputs mean.

#include <optional>

#include "converters/findings.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::converters {

/// The loss for a network that gives `channels` outputs through `activation`, where the file names
/// none. A guess gets a notice. Throws InputError if such outputs cannot serve the `wanted` task.
[[nodiscard]] Loss loss_for(Activation activation, Index channels, std::optional<TaskKind> wanted,
                            Findings& findings);

/// Gives the model the `wanted` task, or else the one that its last layer suggests. Throws
/// InputError if its loss cannot serve that.
void settle_task(Model& model, std::optional<TaskKind> wanted);

}  // namespace lamina::converters
