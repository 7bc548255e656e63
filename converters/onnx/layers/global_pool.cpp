#include <fmt/core.h>

#include <algorithm>

#include <lamina/layers/global_pool.hpp>
#include "converters/fixed_layers.hpp"
#include "converters/onnx/operators.hpp"

namespace lamina::converters {
namespace {

std::string write_global_pool(LayerWriter& writer) {
  const bool is_max = writer.layer().settings<GlobalPool>().mode == PoolMode::max;
  const char* op = is_max ? "GlobalMaxPool" : "GlobalAveragePool";
  return writer.node("Flatten", {writer.node(op, {writer.input()})});
}

Flow pool_axes(Translation& state, const Node& node, const Sizes& reduced, bool keeps_axes) {
  const Flow x = state.flow(node);
  std::vector<Loops> axes = x.view.axes();
  std::vector<bool> is_reduced(axes.size());
  for (const Index axis : reduced) is_reduced[axis_among(axis, x.view.rank())] = true;
  std::vector<Loops> left;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    require_axes(
        is_reduced[i] ? has_only(axes[i], Role::position) : !has_role(axes[i], Role::position),
        "it does not run over all steps, or over height and width, and nothing else");
    if (!is_reduced[i] || keeps_axes) left.push_back(is_reduced[i] ? Loops() : axes[i]);
  }
  Flow y = x;
  const Shape input = state.draft.shape_of(x.layer);
  if (is_sequence(input) || !has_one_position(input)) {
    const bool is_max = node.op.find("Max") != std::string::npos;
    y = state.add_alike(node, GlobalPool{is_max ? PoolMode::max : PoolMode::avg}, x);
  }
  y.view = View::of_axes(left);
  if (node.op != "ReduceSum") return y;
  y.scale = static_cast<double>(x.view.count(Role::position));
  if (is_sequence(input)) {
    state.findings.notice(fmt::format(
        "a sum over the steps becomes {} times their mean, which differs at other lengths",
        input[1]));
  }
  return y;
}

Flow import_global_pool(Translation& state, const Node& node) {
  state.adopt_input_shape(state.numbers(node));
  const Index rank = state.numbers(node).view.rank();
  return pool_axes(state, node, counting_from(2, std::max<Index>(rank - 2, 0)), true);
}

/// The sum or the mean of two halves of the channels, such as a recurrent layer's directions.
std::optional<Flow> join_halves(Translation& state, const Node& node, Index axis, bool keeps_axis) {
  const Flow x = state.flow(node);
  std::vector<Loops> axes = x.view.axes();
  const auto halves = axes.begin() + axis_among(axis, x.view.rank());
  if (node.op == "ReduceMax" ||
      *halves != Loops{{Role::channel, 2, x.view.count(Role::channel) / 2}}) {
    return std::nullopt;
  }
  halves->clear();
  if (!keeps_axis) axes.erase(halves);
  return Flow{add_sum_of_halves(state.draft, x.layer, node.op == "ReduceSum" ? 1 : 0.5),
              View::of_axes(axes)};
}

Flow import_reduce(Translation& state, const Node& node) {
  state.require_inputs(node, 1);
  const Sizes axes = state.constants.list(node, "axes", 1);
  require(!axes.empty(), "it names no axes to run over");
  if (axes.size() == 2) state.adopt_input_shape(state.numbers(node));
  const bool keeps_axes = node.get<Index>("keepdims", 1) != 0;
  const std::optional<Flow> joined =
      axes.size() == 1 ? join_halves(state, node, axes[0], keeps_axes) : std::nullopt;
  return joined ? *joined : pool_axes(state, node, axes, keeps_axes);
}

}  // namespace

void add_global_pool(OnnxTable& table) {
  table.add_layer<GlobalPool>(write_global_pool);
  table.add_operator("GlobalAveragePool", import_global_pool);
  table.add_operator("GlobalMaxPool", import_global_pool);
  for (const std::string_view op : {"ReduceMax", "ReduceMean", "ReduceSum"}) {
    table.add_operator(op, import_reduce, {"axes", "keepdims", "noop_with_empty_axes"});
  }
}

}  // namespace lamina::converters
