#pragma once

#include "converters/onnx/file.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::converters {

// Keys of the metadata.
constexpr const char* class_names_key = "class_names";
constexpr const char* preprocessing_key = "preprocessing";
constexpr const char* network_key = "lamina_network";
constexpr const char* task_key = "lamina_task";

/// All but the metadata and the parameters, which the nodes read as `<layer>.weight` and so on.
/// Throws an InputError that names each layer of a program's own type.
[[nodiscard]] OnnxModel onnx_graph_of(const Graph& graph);

/// Moves the network's parameters out of `tensors`, as float32. Throws InputError if one is missing
/// or has the wrong shape.
[[nodiscard]] NamedTensors take_parameters(const Graph& graph, NamedTensors& tensors);

}  // namespace lamina::converters
