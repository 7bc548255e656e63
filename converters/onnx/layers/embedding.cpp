// `embedding`, which is ONNX's Gather from a table, and `position_embedding`, which is an Add.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/layers/embedding.hpp>
#include <lamina/layers/position_embedding.hpp>
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"

namespace lamina::converters {
namespace {

std::string write_embedding(LayerWriter& writer) {
  return writer.transpose(writer.node("Gather", {writer.parameter("weight"), writer.input()}),
                          {0, 2, 1});
}

std::string write_positions(LayerWriter& writer) {
  const std::string steps =
      writer.node("Gather", {writer.node("Shape", {writer.input()}), writer.list({2})});
  const std::string rows =
      writer.node("Slice", {writer.parameter("weight"), writer.list({0}), steps});
  return writer.node("Add", {writer.input(), writer.transpose(rows, {1, 0})});
}

}  // namespace

Flow import_embedding(Translation& state, const Node& node) {
  const Flow ids = state.movable(node, 1);
  const Tensor& table = state.weight(node, 0);
  require(table.shape().rank() == 2 && axis_among(node.get<Index>("axis", 0), 2) == 0,
          "it does not take rows of a matrix");
  require(ids.are_ids && ids.view.first_position == 0 &&
              ids.view.count(Role::position) == state.draft.shape_of(network_input)[0],
          "its indices are not all of the network's input of ids");
  const Embedding settings{.vocabulary = table.shape()[0], .n_out = table.shape()[1]};
  const Index layer = state.add(node, settings, {network_input});
  state.draft.set(layer, "weight", table);
  std::vector<Loops> axes = ids.view.axes();
  axes.push_back({{Role::channel, settings.n_out}});
  return {layer, View::of_axes(axes)};
}

Flow add_positions(Translation& state, const Node& node, const Flow& x, const Spread& constant) {
  const Index sequence = as_sequence(state, x.layer);
  const Index channels = state.draft.shape_of(sequence)[0];
  const Index steps = state.draft.shape_of(sequence)[1];
  Flow y = state.add_alike(node, PositionEmbedding{}, {sequence, x.view});
  state.draft.set(y.layer, "weight", rows_by_position(constant, steps, channels));
  if (!state.takes_sequences) return y;
  state.findings.notice(fmt::format(
      "what the graph adds at each step becomes a table of {} positions, which training changes "
      "unless its layer is frozen; sequences may be shorter than that, but not longer",
      steps));
  return y;
}

void add_embedding(OnnxTable& table) {
  table.add_layer<Embedding>(write_embedding);
  table.add_layer<PositionEmbedding>(write_positions);
}

}  // namespace lamina::converters
