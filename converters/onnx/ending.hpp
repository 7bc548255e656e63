#pragma once

#include <optional>
#include <string>

#include "converters/onnx/translation.hpp"

namespace lamina::converters {

/// A graph has no loss, and a network ends in one. This gives the value `output` an `output` layer,
/// or a `loss` layer if it is an image or a sequence, with the loss that suits its activation and
/// the task. It returns that layer.
[[nodiscard]] Index end_network(Translation& state, const std::string& output,
                                std::optional<TaskKind> task);

/// A graph has no updater either. The default one gains clipping for a deep image network.
void choose_updater(Model& model, Findings& findings);

}  // namespace lamina::converters
