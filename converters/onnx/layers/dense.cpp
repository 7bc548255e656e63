// `dense` and `output`. An import makes its last dense layer the output once the graph has ended.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/layers/dense.hpp>
#include <lamina/layers/output.hpp>
#include "converters/fixed_layers.hpp"
#include "converters/onnx/layers/attention.hpp"
#include "converters/onnx/operators.hpp"

namespace lamina::converters {
namespace {

std::string write_dense(LayerWriter& writer) {
  const bool has_rows = writer.layer().input_shape().rank() == 1;
  const std::string rows = has_rows ? writer.input() : writer.node("Flatten", {writer.input()});
  return writer.node("Gemm", writer.with_parameters(rows), {{"transB", Index{1}}});
}

Tensor scaled(Tensor tensor, double factor) {
  if (factor == 1) return tensor;
  Tensor wide(tensor, DType::float64);
  for (double& value : wide.values<double>()) value *= factor;
  return wide;
}

/// The weight's columns in the order that a dense layer flattens its input in.
Tensor in_flat_order(Tensor weight, const Loops& row, const Shape& input) {
  Loops flat = row;
  for (Loop& loop : flat) {
    loop.stride *= loop.role == Role::channel ? input.example().elements() : 1;
    loop.role = Role::channel;
  }
  if (weight.shape()[1] != input.elements() || runs_over(flat, Role::channel, input.elements())) {
    return weight;
  }
  Sizes columns(input.elements());
  Index column = 0;
  for (const Index place : visited(flat, Role::channel)) columns[place] = column++;
  return taken(weight, 1, columns);
}

/// A product with a weight of [outputs, inputs] along the last axis. That holds all of an example,
/// or else the channels at each position.
Flow multiply(Translation& state, const Node& node, Tensor weight, bool has_bias) {
  const Flow x = state.flow(node);
  const Shape input = state.draft.shape_of(x.layer);
  std::vector<Loops> axes = x.view.axes();
  require_axes(!axes.empty() && !has_role(axes.back(), Role::batch),
               "it mixes the examples of a batch");
  const Index outputs = weight.shape()[0];
  const Loops row = std::exchange(axes.back(), {{Role::channel, outputs}});
  const View view = View::of_axes(axes);
  // A sequence of one step stays a sequence, unless the graph has dropped that axis.
  const bool is_dense = x.view.sizes.back() == input.elements() &&
                        !(is_sequence(input) && input[1] == 1 && view.rank() > 2);
  if (is_dense) {
    weight = in_flat_order(std::move(weight), row, input);
  } else {
    require_axes(runs_over(row, Role::channel, input[0]),
                 fmt::format("it runs over neither the channels nor all of its input of {}",
                             to_string(input)));
    if (const auto layer = add_projected_attention(state, node, x.layer, weight))
      return {*layer, view};
    Sizes filter(input.rank() + 1, 1);
    std::ranges::copy(weight.shape(), filter.begin());
    weight.reshape(Shape(filter));
  }
  const Index layer = state.add(
      node, linear_layer(is_dense ? Shape{input.elements()} : input, outputs, has_bias), {x.layer});
  state.draft.set(layer, "weight", std::move(weight));
  return {layer, view};
}

Flow import_dense(Translation& state, const Node& node) {
  require(node.get<Index>("transA", 0) == 0, "it transposes its input, which mixes the examples");
  const Tensor& stored = state.weight(node);
  require(stored.shape().rank() == 2 && stored.size() > 0, "its weight is not a matrix");
  Tensor weight = node.get<Index>("transB", 0) != 0 ? stored : transposed(stored, {1, 0});
  const bool has_bias = !node.input(2).empty();
  Flow y = multiply(state, node, scaled(std::move(weight), node.get("alpha", 1.0F)), has_bias);
  if (has_bias) {
    Tensor bias = spread_over_channels(state.parameter(node, 2), y.view);
    state.draft.set(y.layer, state.draft.layer(y.layer).parameters.back().name,
                    scaled(std::move(bias), node.get("beta", 1.0F)));
  }
  return y;
}

Flow import_product(Translation& state, const Node& node) {
  return state.flows.contains(node.input(1)) ? import_attention_product(state, node)
                                             : import_dense(state, node);
}

}  // namespace

void add_dense(OnnxTable& table) {
  table.add_layer<Dense>(write_dense);
  table.add_layer<Output>(write_dense);
  table.add_operator("Gemm", import_dense, {"alpha", "beta", "broadcast", "transA", "transB"});
  table.add_operator("MatMul", import_product);
}

}  // namespace lamina::converters
