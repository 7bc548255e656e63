// `dense` and `output`. An import makes its last dense layer the output once the graph has ended.

#include <fmt/core.h>

#include <utility>

#include <lamina/layers/dense.hpp>
#include <lamina/layers/output.hpp>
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

Flow import_dense(Translation& state, const Node& node) {
  require(node.get<Index>("transA", 0) == 0, "it transposes its input, which mixes the examples");
  const Tensor& stored = state.weight(node);
  require(stored.shape().rank() == 2, "its weight is not a matrix");
  const Flow x = state.flow(node);
  require(x.shape.rank() == 1,
          fmt::format("it needs rows, but its input is {}", to_string(x.shape)));
  Tensor weight = node.get<Index>("transB", 0) != 0 ? stored : transposed(stored, {1, 0});
  const bool has_bias = !node.input(2).empty();
  Flow y = state.add(node, Dense{.n_out = weight.shape()[0], .bias = has_bias}, {x.layer});
  state.draft.set(y.layer, "weight", scaled(std::move(weight), node.get("alpha", 1.0F)));
  if (has_bias) {
    Tensor bias = spread_over_channels(state.parameter(node, 2), y.shape);
    state.draft.set(y.layer, "bias", scaled(std::move(bias), node.get("beta", 1.0F)));
  }
  return y;
}

}  // namespace

void add_dense(OnnxTable& table) {
  table.add_layer<Dense>(write_dense);
  table.add_layer<Output>(write_dense);
  table.add_operator("Gemm", import_dense, {"alpha", "beta", "broadcast", "transA", "transB"});
  table.add_operator("MatMul", import_dense);
}

}  // namespace lamina::converters
