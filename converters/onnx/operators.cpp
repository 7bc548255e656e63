#include "converters/onnx/operators.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/layers/global_pool.hpp>
#include "converters/onnx/windows.hpp"

namespace lamina::converters {
namespace {

Flow import_identity(Translation& state, const Node& node) { return state.flow_with_border(node); }

Flow import_cast(Translation& state, const Node& node) {
  const auto type = static_cast<ElementType>(node.get<Index>("to", 0));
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

Flow import_reshape(Translation& state, const Node& node) {
  Flow x = state.flow(node);
  state.require_inputs(node, 1);
  Sizes list = state.constants.list(node, node.op == "Reshape" ? "shape" : "axes", 1);
  const Index written_batch = state.batch == free_size ? 1 : state.batch;
  if (node.op == "Reshape" && !list.empty() && list[0] == written_batch) list[0] = batch_marker;
  Sizes sizes{batch_marker};
  for (const Index size : x.shape) sizes.push_back(size);
  sizes = sizes_after(node, std::move(sizes), std::move(list));
  require(sizes.size() > 1 && sizes[0] == batch_marker, "it does not keep a row for each example");
  x.shape = Shape(std::span<const Index>(sizes).subspan(1));
  return x;
}

FixedScaling scaling_by(const Node& node, std::vector<double> values, bool constant_is_first) {
  if (node.op == "Add") return {.shift = values};
  if (node.op == "Mul") return {.scale = values};
  if (node.op == "Sub") return {.centre = values, .scale = {constant_is_first ? -1.0 : 1.0}};
  require(!constant_is_first, "it divides by a computed value");
  for (double& value : values) value = 1 / value;
  return {.scale = values};
}

/// Returns false if the flow's layer cannot take one.
bool try_to_add_bias(Translation& state, const Flow& x, const Tensor& values) {
  if (!can_amend(state, x)) return false;
  LayerConfig config = state.draft.layer(x.layer).config;
  const auto add_bias = onnx_table().layer(config.type()).add_bias;
  if (add_bias == nullptr || !add_bias(config)) return false;
  state.draft.change(x.layer, config);
  state.draft.set(x.layer, "bias", values);
  return true;
}

}  // namespace

Index rank_of(const Flow& flow) { return static_cast<Index>(flow.shape.rank()) + 1; }

bool has_one_pixel(const Shape& shape) { return shape.rank() > 0 && shape.elements() == shape[0]; }

bool can_amend(const Translation& state, const Flow& x) {
  return x.layer != network_input && !x.is_shared &&
         state.draft.layer(x.layer).activation == Activation::identity;
}

Tensor spread_over_channels(const Tensor& constant, const Shape& example) {
  const Shape& shape = constant.shape();
  const bool is_by_channel = example.rank() > 0 && shape.rank() >= example.rank() &&
                             shape[shape.rank() - example.rank()] == example[0] &&
                             constant.size() == example[0];
  if (shape.rank() > example.rank() + 1 || (constant.size() != 1 && !is_by_channel)) {
    throw InputError(fmt::format("its constant of {} is not one value for each channel of {}",
                                 to_string(shape), to_string(example)));
  }
  return {{example[0]}, for_each_channel(numbers_of(constant), example[0])};
}

bool has_constant_operand(const Translation& state, const Node& node) {
  return state.constants.find(node.input(0)) != nullptr ||
         state.constants.find(node.input(1)) != nullptr;
}

Flow import_arithmetic(Translation& state, const Node& node) {
  if (!has_constant_operand(state, node)) {
    // An input that was refused may have been a constant, and then this node is not at fault.
    state.require_inputs(node, 0);
    throw InputError("both of its inputs are computed, and Lamina can only add such values");
  }
  const bool constant_is_first = state.constants.find(node.input(0)) != nullptr;
  Flow x = state.flow(node, constant_is_first ? 1 : 0);
  const Tensor& constant = state.parameter(node, constant_is_first ? 0 : 1);
  const Tensor values = spread_over_channels(constant, x.shape);
  const Index input = state.by_channel(x);
  if (node.op == "Add" && try_to_add_bias(state, x, values)) return x;
  const FixedScaling scaling = scaling_by(node, numbers_of(values), constant_is_first);
  return {state.draft.add_scaling(node.name, input, scaling), x.shape};
}

std::vector<Flow> all_flows(const Translation& state, const Node& node) {
  std::vector<Flow> parts{state.flow(node)};
  for (std::size_t i = 1; i < node.inputs.size(); ++i) parts.push_back(state.flow(node, i));
  return parts;
}

std::vector<Index> layers_of(Translation& state, const std::vector<Flow>& parts) {
  const bool has_rows = std::ranges::any_of(
      parts, [&](const Flow& part) { return state.draft.shape_of(part.layer).rank() == 1; });
  std::vector<Index> layers(parts.size());
  std::ranges::transform(parts, layers.begin(), [&](const Flow& part) {
    const Shape made = state.draft.shape_of(part.layer);
    const bool needs_pool = has_rows && made.rank() == 3 && has_one_pixel(made);
    return needs_pool ? state.draft.add("", GlobalPool{}, {part.layer}) : part.layer;
  });
  return layers;
}

void add_general_operators(OnnxTable& table) {
  table.add_operator("Cast", import_cast, {"saturate", "to"});
  table.add_operator("Div", import_arithmetic);
  table.add_operator("Flatten", import_reshape, {"axis"});
  table.add_operator("Identity", import_identity);
  table.add_operator("Mul", import_arithmetic);
  table.add_operator("Pad", import_pad, {"mode", "pads", "value"});
  table.add_operator("Reshape", import_reshape, {"allowzero", "shape"});
  table.add_operator("Squeeze", import_reshape, {"axes"});
  table.add_operator("Sub", import_arithmetic);
  table.add_operator("Unsqueeze", import_reshape, {"axes"});
}

}  // namespace lamina::converters
