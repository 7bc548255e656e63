#pragma once

// Files of bare tensors that timm, torchvision and transformers publish.

#include "nn/model/model_file.hpp"
#include "nn/zoo/published_config.hpp"
#include "nn/zoo/published_tensors.hpp"

namespace lamina {

/// The model that has just these tensors. `tensors` may be empty. Throws an InputError that gives
/// the nearest family, and the first difference from it.
[[nodiscard]] Model published_model(const NamedShapes& shapes, NamedTensors tensors,
                                    const PublishedConfig& found);

/// Gives a known family's tensors the names and shapes of a network that is built on it. Any others
/// stay as they are, and so do those of a network that has the file's own names.
[[nodiscard]] NamedTensors published_weights(const NamedShapes& shapes, NamedTensors tensors,
                                             const PublishedConfig& config, const Graph& graph);

}  // namespace lamina
