#pragma once

// The operators that belong to no one type of layer, and what the imports of several layers share.

#include <vector>

#include "converters/onnx/table.hpp"

namespace lamina::converters {

/// Casts, reshapes, and arithmetic with a constant.
void add_general_operators(OnnxTable& table);

/// With the batch's axis.
[[nodiscard]] Index rank_of(const Flow& flow);
[[nodiscard]] bool has_one_pixel(const Shape& shape);

/// Whether the flow's layer can still take a bias or an activation: it has no activation yet, and
/// no other reader.
[[nodiscard]] bool can_amend(const Translation& state, const Flow& x);

/// One value for each channel, from a constant that broadcasts against a batch of `example`.
[[nodiscard]] Tensor spread_over_channels(const Tensor& constant, const Shape& example);

[[nodiscard]] bool has_constant_operand(const Translation& state, const Node& node);
/// Add, Sub, Mul or Div with a constant: the bias of the layer before it, or else a fixed scaling.
[[nodiscard]] Flow import_arithmetic(Translation& state, const Node& node);

/// Every input of the node.
[[nodiscard]] std::vector<Flow> all_flows(const Translation& state, const Node& node);
/// The layers of the parts. Where some give rows, those that give one pixel are made rows too.
[[nodiscard]] std::vector<Index> layers_of(Translation& state, const std::vector<Flow>& parts);

}  // namespace lamina::converters
