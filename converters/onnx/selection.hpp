#pragma once

// Layers for the parts that a graph cuts out of values, and for what it joins them to. Faults throw
// InputError.

#include <span>
#include <vector>

#include "converters/onnx/translation.hpp"

namespace lamina::converters {

/// Neighbouring channels of a layer.
struct ChannelRun {
  Index layer = network_input;
  Index first = 0;
  Index count = 0;
};

/// The flow, as a view of all of one layer's output, with its channels in their order and no scale
/// left. Any layer that this takes is named after `reader`.
[[nodiscard]] Flow settled(Translation& state, const Node& reader, Flow x);

/// The channels of the flow in its order, in layers that have just the flow's positions.
[[nodiscard]] std::vector<ChannelRun> runs_of(Translation& state, const Node& reader,
                                              const Flow& x);
/// A layer that has these channels.
[[nodiscard]] Index join_runs(Translation& state, const Node& reader,
                              std::span<const ChannelRun> runs);

/// A layer that has the values of this one, in their order, in that shape. A view holds for both if
/// they have the same channels.
[[nodiscard]] Index in_shape(Translation& state, Index layer, const Shape& shape);
/// The same, with the positions as steps.
[[nodiscard]] Index as_sequence(Translation& state, Index layer);
/// If the graph has reshaped the values of each example without changing their order: the flow,
/// from a layer of that shape. Any other flow stays as it is.
[[nodiscard]] Flow with_own_shape(Translation& state, const Node& reader, const Flow& x);
/// Gives layers to the reshapes and the borders that the node's inputs are waiting with. False if
/// there are none.
bool add_waiting_layers(Translation& state, const Node& reader);

/// A recurrent layer like this one, which keeps only its final states.
[[nodiscard]] Index final_states_of(Translation& state, Index recurrent);

}  // namespace lamina::converters
