#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <numbers>

#include <lamina/layers/activation.hpp>
#include "converters/onnx/layers/attention.hpp"
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"

namespace lamina::converters {
namespace {

std::string write_gelu(LayerWriter& writer, const std::string& x) {
  const std::string scaled = writer.node("Div", {x, writer.scalar(std::numbers::sqrt2)});
  const std::string gate = writer.node("Add", {writer.node("Erf", {scaled}), writer.scalar(1)});
  return writer.node("Mul", {writer.node("Mul", {x, gate}), writer.scalar(0.5)});
}

std::string write_hard_sigmoid(LayerWriter& writer, const std::string& x) {
  return writer.node("HardSigmoid", {x}, {{"alpha", 1.0F / 6}});
}

/// It becomes part of the layer before it where it can, and else a layer of its own. Its input is
/// first multiplied by `factor`.
Flow activate(Translation& state, const Node& node, Activation activation, double factor = 1) {
  Flow x = state.numbers(node);
  x.scale *= factor;
  x = settled(state, node, x);
  if (can_amend(state, x)) {
    LayerConfig config = state.draft.layer(x.layer).config;
    const LayerRow row = onnx_table().layer(state.draft.layer(x.layer).built_in_type());
    if (row.set_activation != nullptr) {
      row.set_activation(config, activation);
      state.draft.change(x.layer, config);
      return x;
    }
  }
  return state.add_alike(node, ActivationLayer{activation}, x);
}

void require_value(const Node& node, std::string_view key, float ours) {
  const double value = node.number(key, ours);
  if (std::abs(value / ours - 1) < 2e-7) return;
  throw InputError(fmt::format("its {} is {}, and Lamina's is {}", key, value, ours));
}

template <Activation Function>
Flow import_activation(Translation& state, const Node& node) {
  if (Function == Activation::leaky_relu) require_value(node, "alpha", 0.01F);
  if (Function == Activation::elu || Function == Activation::swish) require_value(node, "alpha", 1);
  if (Function == Activation::selu) {
    require_value(node, "alpha", 1.6732632F);
    require_value(node, "gamma", 1.0507010F);
  }
  require(node.get<std::string>("approximate", "none") == "none",
          "it is the approximation by tanh, and Lamina's gelu is the exact one");
  return activate(state, node, Function);
}

/// Any slope is ours on a scaled input. ONNX's default is that of Keras 2.
Flow import_hard_sigmoid(Translation& state, const Node& node) {
  require_value(node, "beta", 0.5F);
  const double factor = 6 * node.number("alpha", 0.2F);
  return activate(state, node, Activation::hard_sigmoid, std::abs(factor - 1) < 2e-7 ? 1 : factor);
}

Flow import_clip(Translation& state, const Node& node) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const double low = state.setting(node, "min", 1, -infinity);
  const double high = state.setting(node, "max", 2, infinity);
  require(low == 0 && (high == 6 || high >= 3.4e38),
          fmt::format("it clips to [{}, {}], which is neither relu nor relu6", low, high));
  return activate(state, node, high == 6 ? Activation::relu6 : Activation::relu);
}

Flow import_softmax(Translation& state, const Node& node) {
  const Flow& x = state.movable(node);
  // Before opset 13 it runs over its axis and all later ones together.
  const bool is_old = state.opset < 13;
  const Index first = axis_among(node.get<Index>("axis", is_old ? 1 : -1), x.view.rank());
  const Sizes axes = counting_from(first, is_old ? x.view.rank() - first : 1);
  if (x.scores) return as_probabilities(x, axes);
  (void)state.by_channel(node, axes);
  return activate(state, node, Activation::softmax);
}

}  // namespace

// ONNX's defaults for LeakyRelu, Elu and Selu are our constants.
std::string write_activation(LayerWriter& writer, const std::string& x) {
  switch (writer.layer().activation) {
    case Activation::identity: break;
    case Activation::relu: return writer.node("Relu", {x});
    case Activation::relu6: return writer.node("Clip", {x, writer.scalar(0), writer.scalar(6)});
    case Activation::leaky_relu: return writer.node("LeakyRelu", {x});
    case Activation::elu: return writer.node("Elu", {x});
    case Activation::selu: return writer.node("Selu", {x});
    case Activation::gelu: return write_gelu(writer, x);
    case Activation::swish: return writer.node("Mul", {x, writer.node("Sigmoid", {x})});
    case Activation::softplus: return writer.node("Softplus", {x});
    case Activation::sigmoid: return writer.node("Sigmoid", {x});
    case Activation::tanh: return writer.node("Tanh", {x});
    case Activation::hard_sigmoid: return write_hard_sigmoid(writer, x);
    case Activation::hard_swish: return writer.node("Mul", {x, write_hard_sigmoid(writer, x)});
    case Activation::softmax: return writer.node("Softmax", {x}, {{"axis", Index{1}}});
  }
  return x;
}

void add_activation(OnnxTable& table) {
  table.add_layer<ActivationLayer>([](LayerWriter& writer) { return writer.input(); });
  table.add_operator("Clip", import_clip, {"max", "min"});
  table.add_operator("Elu", import_activation<Activation::elu>, {"alpha"});
  table.add_operator("Gelu", import_activation<Activation::gelu>, {"approximate"});
  table.add_operator("HardSigmoid", import_hard_sigmoid, {"alpha", "beta"});
  table.add_operator("HardSwish", import_activation<Activation::hard_swish>);
  table.add_operator("LeakyRelu", import_activation<Activation::leaky_relu>, {"alpha"});
  table.add_operator("Relu", import_activation<Activation::relu>);
  table.add_operator("Selu", import_activation<Activation::selu>, {"alpha", "gamma"});
  table.add_operator("Sigmoid", import_activation<Activation::sigmoid>);
  table.add_operator("Softmax", import_softmax, {"axis"});
  table.add_operator("Softplus", import_activation<Activation::softplus>);
  table.add_operator("Swish", import_activation<Activation::swish>, {"alpha"});
  table.add_operator("Tanh", import_activation<Activation::tanh>);
}

}  // namespace lamina::converters
