#include "converters/onnx/operators.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/layers/global_pool.hpp>
#include <lamina/layers/scale.hpp>
#include "converters/onnx/layers/attention.hpp"
#include "converters/onnx/selection.hpp"

namespace lamina::converters {
namespace {

Flow import_identity(Translation& state, const Node& node) { return state.raw(node); }

Flow import_cast(Translation& state, const Node& node) {
  const auto type = static_cast<ElementType>(node.get<Index>("to", 0));
  state.require_inputs(node, 0);
  const auto input = state.flows.find(node.input(0));
  if (input != state.flows.end() && input->second.are_ids) {
    require(type == ElementType::int64 || type == ElementType::int32,
            "it computes with the network's input of ids, which only an embedding can read");
    return input->second;
  }
  require(is_floating(type), "it casts to something other than floating-point numbers");
  const bool is_wide = state.draft.model().network.dtype == DType::float64;
  if (type != ElementType::float32 && type != ElementType::float64) {
    state.notice_half_precision();
  } else if (is_wide != (type == ElementType::float64)) {
    state.findings.notice(
        "the graph mixes float32 and float64, and the model has its input's type");
  }
  return import_identity(state, node);
}

FixedScaling scaling_by(const Node& node, std::vector<double> values, bool constant_is_first) {
  if (node.op == "Add") return {.shift = values};
  if (node.op == "Mul") return {.scale = values};
  if (node.op == "Sub") return {.centre = values, .scale = {constant_is_first ? -1.0 : 1.0}};
  require(!constant_is_first, "it divides by a computed value");
  for (double& value : values) value = 1 / value;
  return {.scale = values};
}

/// Returns false if the flow's layer cannot take it.
bool try_to_amend(Translation& state, const Node& node, const Flow& x,
                  const FixedScaling& scaling) {
  if (!can_amend(state, x)) return false;
  const LayerRow row = onnx_table().layer(state.draft.layer(x.layer).built_in_type());
  if (row.absorb != nullptr) return row.absorb(state, x.layer, scaling);
  LayerConfig config = state.draft.layer(x.layer).config;
  if (node.op != "Add" || row.add_bias == nullptr || !row.add_bias(config)) return false;
  const Index channels = state.draft.shape_of(x.layer)[0];
  const Tensor bias({channels}, for_each_channel(scaling.shift, channels));
  state.draft.change(x.layer, config);
  state.draft.set(x.layer, "bias", bias);
  return true;
}

/// What a graph does before its first weights is a normalisation, which must not train.
bool prepares_input(const Draft& draft, Index layer) {
  for (; layer != network_input; layer = draft.layer(layer).inputs.front()) {
    const bool is_fixed =
        draft.layer(layer).parameters.empty() || draft.model().network.layers[layer].wiring.frozen;
    if (!is_fixed || draft.layer(layer).inputs.size() != 1) return false;
  }
  return true;
}

Flow with_constant(Translation& state, const Node& node, Flow x, const Tensor& constant,
                   bool constant_is_first) {
  const Spread spread(constant, x.view);
  if (node.op == "Add" && spread.varies_by_position()) {
    const bool is_mean_image = !state.takes_sequences && prepares_input(state.draft, x.layer);
    Flow y = add_positions(state, node, x, spread);
    if (is_mean_image) state.draft.freeze(y.layer);
    return y;
  }
  const FixedScaling scaling = scaling_by(node, spread.channel_values(), constant_is_first);
  if (try_to_amend(state, node, x, scaling)) return x;
  if (node.op != "Mul" || prepares_input(state.draft, x.layer) ||
      layer_type(ScaleLayer::type).is_registered) {
    return {state.draft.add_scaling(node.name, x.layer, scaling), x.view};
  }
  Flow y = state.add_alike(node, ScaleLayer{}, x);
  state.draft.set(y.layer, "weight", spread_over_channels(constant, y.view));
  return y;
}

}  // namespace

bool has_one_position(const Shape& shape) {
  return shape.rank() > 0 && shape.elements() == shape[0];
}

bool can_amend(const Translation& state, const Flow& x) {
  return x.layer != network_input && !x.is_shared &&
         state.draft.layer(x.layer).activation == Activation::identity;
}

Tensor spread_over_channels(const Tensor& constant, View& view) {
  const Index channels = view.count(Role::channel);
  return {{channels}, for_each_channel(Spread(constant, view).channel_values(), channels)};
}

bool has_constant_operand(const Translation& state, const Node& node) {
  return state.constants.find(node.input(0)) != nullptr ||
         state.constants.find(node.input(1)) != nullptr;
}

Flow import_arithmetic(Translation& state, const Node& node) {
  if (!has_constant_operand(state, node)) {
    // An input that was refused may have been a constant, and then this node is not at fault.
    state.require_inputs(node, 0);
    throw InputError("it divides by a computed value");
  }
  const bool constant_is_first = state.constants.find(node.input(0)) != nullptr;
  const std::size_t operand = constant_is_first ? 1 : 0;
  state.adopt_input_shape(state.movable(node, operand));
  Flow x = state.movable(node, operand);
  const Tensor& constant = state.parameter(node, 1 - operand);
  if (constant.size() == 1 && (node.op == "Mul" || node.op == "Div") && !x.are_ids) {
    const Spread number(constant, x.view);
    x.scale *= scaling_by(node, number.channel_values(), constant_is_first).scale.front();
    return x;
  }
  if (x.scores && node.op == "Add") return with_added_mask(x, constant);
  return with_constant(state, node, state.flow(node, operand), constant, constant_is_first);
}

std::vector<Index> alike(Translation& state, std::vector<Index> layers) {
  const auto gives_rows = [&](Index layer) { return state.draft.shape_of(layer).rank() == 1; };
  const bool are_rows = std::ranges::any_of(layers, gives_rows);
  Sizes wanted = sizes_of(state.draft.shape_of(layers.front()));
  for (Index& layer : layers) {
    const Shape own = state.draft.shape_of(layer);
    wanted[0] = own[0];
    if (gives_rows(layer) || Shape(wanted).elements() != own.elements()) continue;
    if (!are_rows) {
      layer = in_shape(state, layer, Shape(wanted));
    } else if (has_one_position(own)) {
      layer = state.draft.add("", GlobalPool{}, {layer});
    }
  }
  return layers;
}

bool absorb_into_norm(Translation& state, Index layer, const FixedScaling& scaling) {
  state.draft.rescale(layer, "weight", {.scale = scaling.scale});
  state.draft.rescale(layer, "bias", scaling);
  return true;
}

Tensor rows_by_position(const Spread& constant, Index positions, Index channels) {
  check_computed_size({positions, channels}, DType::float32);
  Tensor table({positions, channels}, DType::float64);
  Index i = 0;
  for (double& value : table.values<double>()) {
    value = constant.at(i % channels, i / channels);
    ++i;
  }
  return table;
}

void add_general_operators(OnnxTable& table) {
  table.add_operator("Cast", import_cast, {"saturate", "to"});
  table.add_operator("Div", import_arithmetic);
  table.add_operator("Identity", import_identity);
}

}  // namespace lamina::converters
