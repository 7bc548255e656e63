#pragma once

// The operators that belong to no one type of layer, and what the imports of several layers share.

#include <vector>

#include "converters/onnx/table.hpp"

namespace lamina::converters {

/// Casts, and division by a constant.
void add_general_operators(OnnxTable& table);
/// Reshapes, transposes and slices.
void add_rearranging_operators(OnnxTable& table);

[[nodiscard]] bool has_one_position(const Shape& shape);

/// Whether the flow's layer can still take a bias or an activation: it has no activation yet, and
/// no other reader.
[[nodiscard]] bool can_amend(const Translation& state, const Flow& x);

/// One value for each channel, from a constant that broadcasts against the view.
[[nodiscard]] Tensor spread_over_channels(const Tensor& constant, View& view);

[[nodiscard]] bool has_constant_operand(const Translation& state, const Node& node);
/// Add, Sub, Mul or Div with a constant: a part of the layer before it, a table of positions, a
/// mask of attention, a learned factor for each channel, or else a fixed scaling.
[[nodiscard]] Flow import_arithmetic(Translation& state, const Node& node);

/// The same layers, with their positions in one shape. Where some give rows, those that give one
/// position are made rows too.
[[nodiscard]] std::vector<Index> alike(Translation& state, std::vector<Index> layers);

/// Folds a scaling into the weight and the bias of a layer norm or a group norm.
bool absorb_into_norm(Translation& state, Index layer, const FixedScaling& scaling);

/// The constant as a matrix of [positions, channels].
[[nodiscard]] Tensor rows_by_position(const Spread& constant, Index positions, Index channels);

/// If the graph has just dealt out the flow's channels from equal groups, a layer that does so. It
/// is in layers/channel_shuffle.cpp.
[[nodiscard]] Flow with_shuffle_layer(Translation& state, const Node& node, Flow x);
/// A Concat that starts with a constant. It is in layers/class_token.cpp.
[[nodiscard]] Flow import_class_token(Translation& state, const Node& node);

// These two are in layers/embedding.cpp.
/// A Gather from a constant.
[[nodiscard]] Flow import_embedding(Translation& state, const Node& node);
/// Adds a constant that differs from position to position.
[[nodiscard]] Flow add_positions(Translation& state, const Node& node, const Flow& x,
                                 const Spread& constant);

}  // namespace lamina::converters
