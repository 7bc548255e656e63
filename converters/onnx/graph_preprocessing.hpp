#pragma once

// What Lamina does around a network, which an exported graph includes or leaves to its user.

#include <string>
#include <vector>

#include <lamina/preprocessing.hpp>
#include "converters/onnx/file.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::converters {

/// Moves the steps that are arithmetic out of `steps` and into `model`, which is the export of
/// `graph`. Returns the notices.
[[nodiscard]] std::vector<std::string> include_preprocessing(const Graph& graph,
                                                             Preprocessing& steps,
                                                             OnnxModel& model);

/// Whether that has made the graph undo a label's scaling, which hides that it is a regression.
[[nodiscard]] bool unscales_label(const OnnxModel& model);

/// A notice for each of the `steps`, which tells the graph's user what to do.
[[nodiscard]] std::vector<std::string> steps_left_to_user(const Graph& graph,
                                                          const Preprocessing& steps);

}  // namespace lamina::converters
