#pragma once

// The parts of attention that come as operators of other layers.

#include <optional>
#include <vector>

#include "converters/onnx/translation.hpp"

namespace lamina::converters {

/// A MatMul of two computed values: the scores, or the heads' results.
[[nodiscard]] Flow import_attention_product(Translation& state, const Node& node);
/// Adds a constant to scores.
[[nodiscard]] Flow with_added_mask(Flow scores, const Tensor& mask);
/// `axes` are those that the softmax runs over.
[[nodiscard]] Flow as_probabilities(Flow scores, const Sizes& axes);

/// If `input` is attention that has no projection after it yet, and `weight` is as wide: the same
/// attention with that projection.
[[nodiscard]] std::optional<Index> add_projected_attention(Translation& state, const Node& node,
                                                           Index input, const Tensor& weight);
/// If the parts are the results of heads that can share a layer, makes them parts of that layer.
void merge_heads(Translation& state, const Node& node, std::vector<Flow>& parts);

}  // namespace lamina::converters
