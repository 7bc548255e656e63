#include <algorithm>

#include <lamina/layers/global_pool.hpp>
#include "converters/onnx/operators.hpp"

namespace lamina::converters {
namespace {

std::string write_global_pool(LayerWriter& writer) {
  const bool is_max = writer.layer().settings<GlobalPool>().mode == PoolMode::max;
  const char* op = is_max ? "GlobalMaxPool" : "GlobalAveragePool";
  return writer.node("Flatten", {writer.node(op, {writer.input()})});
}

template <PoolMode Function>
Flow import_global_pool(Translation& state, const Node& node) {
  Flow x = state.flow(node);
  if (x.shape.rank() == 3 && has_one_pixel(x.shape)) return x;
  const Flow y = state.add(node, GlobalPool{Function}, {state.image(x)});
  return {y.layer, {x.shape[0], 1, 1}};
}

template <PoolMode Function>
Flow import_reduce(Translation& state, const Node& node) {
  state.require_inputs(node, 1);
  Sizes axes = state.constants.list(node, "axes", 1);
  for (Index& axis : axes) axis = axis_among(axis, 4);
  require(std::ranges::is_permutation(axes, Sizes{2, 3}), "it does not run over height and width");
  Flow y = import_global_pool<Function>(state, node);
  if (node.get<Index>("keepdims", 1) == 0) y.shape = {y.shape[0]};
  return y;
}

}  // namespace

void add_global_pool(OnnxTable& table) {
  table.add_layer<GlobalPool>(write_global_pool);
  table.add_operator("GlobalAveragePool", import_global_pool<PoolMode::avg>);
  table.add_operator("GlobalMaxPool", import_global_pool<PoolMode::max>);
  table.add_operator("ReduceMax", import_reduce<PoolMode::max>,
                     {"axes", "keepdims", "noop_with_empty_axes"});
  table.add_operator("ReduceMean", import_reduce<PoolMode::avg>,
                     {"axes", "keepdims", "noop_with_empty_axes"});
}

}  // namespace lamina::converters
