#include <lamina/layers/layer_norm.hpp>
#include "converters/onnx/operators.hpp"

namespace lamina::converters {
namespace {

/// LayerNormalization came with opset 17, and takes only the last axes, so it is spelt out.
std::string write_layer_norm(LayerWriter& writer) {
  const auto mean = [&](const std::string& x) {
    return writer.node("ReduceMean", {x}, {{"axes", Sizes{1}}});
  };
  const std::string centred = writer.node("Sub", {writer.input(), mean(writer.input())});
  const std::string variance = mean(writer.node("Mul", {centred, centred}));
  const std::string eps = writer.scalar(writer.layer().settings<LayerNorm>().eps);
  const std::string deviation = writer.node("Sqrt", {writer.node("Add", {variance, eps})});
  const std::string normalised = writer.node("Div", {centred, deviation});
  return writer.by_channel("Add", writer.by_channel("Mul", normalised, "weight"), "bias");
}

/// `axes` is no attribute of ONNX's. It is how `simplify` passes on a norm that was spelt out.
Flow import_layer_norm(Translation& state, const Node& node) {
  const LayerNorm settings{.eps = node.number("epsilon", 1e-5F)};
  const Index rank = state.movable(node).view.rank();
  const Index first = axis_among(node.get<Index>("axis", -1), rank);
  const Flow x = state.by_channel(node, node.get("axes", counting_from(first, rank - first)));
  Flow y = state.add_alike(node, settings, x);
  const auto set = [&](std::string_view name, std::size_t input, double fallback) {
    const Tensor absent({}, std::vector{fallback});
    const Tensor& values = node.input(input).empty() ? absent : state.parameter(node, input);
    state.draft.set(y.layer, name, spread_over_channels(values, y.view));
  };
  set("weight", 1, 1);
  set("bias", 2, 0);
  return y;
}

}  // namespace

void add_layer_norm(OnnxTable& table) {
  table.add_layer<LayerNorm>(write_layer_norm, absorb_into_norm);
  table.add_operator("LayerNormalization", import_layer_norm,
                     {"axes", "axis", "epsilon", "stash_type"});
}

}  // namespace lamina::converters
