// `group_norm`. Before opset 18 it is an InstanceNormalization between reshapes, whose channels are
// the groups.

#include <lamina/layers/group_norm.hpp>
#include "converters/onnx/operators.hpp"

namespace lamina::converters {
namespace {

std::string write_group_norm(LayerWriter& writer) {
  const auto& settings = writer.layer().settings<GroupNorm>();
  const auto for_each_group = [&](float value) {
    return writer.constant({{settings.groups}, std::vector<float>(settings.groups, value)});
  };
  const std::string groups =
      writer.node("Reshape", {writer.input(), writer.list({0, settings.groups, -1})});
  const std::string normalised = writer.like_input(
      writer.node("InstanceNormalization", {groups, for_each_group(1), for_each_group(0)},
                  {{"epsilon", static_cast<float>(settings.eps)}}));
  return writer.by_channel("Add", writer.by_channel("Mul", normalised, "weight"), "bias");
}

/// The node's scale and bias have a value for each group, or one for each channel.
Flow normalise_groups(Translation& state, const Node& node, const Flow& x, Index groups) {
  Flow y = state.add_alike(node, GroupNorm{groups, node.number("epsilon", 1e-5F)}, x);
  const Index channels = x.view.count(Role::channel);
  const auto set = [&](std::string_view name, const Tensor& values) {
    require(values.size() == groups || values.size() == channels,
            "its scale or its bias does not fit its input");
    check_computed_size({channels}, DType::float32);
    const Shape each{values.size(), channels / values.size()};
    state.draft.set(y.layer, name,
                    reshaped(broadcast(reshaped(values, {values.size(), 1}), each), {channels}));
  };
  set("weight", state.parameter(node, 1));
  set("bias", state.parameter(node, 2));
  return y;
}

Flow import_instance_norm(Translation& state, const Node& node) {
  const Flow x = state.flow(node);
  require_axes(
      x.view.rank() > 2 && x.view.starts_with_batch() && has_only(x.view.axes()[1], Role::channel),
      "it does not normalise channels, or groups of them, within each example");
  return normalise_groups(state, node, x, x.view.sizes[1]);
}

Flow import_group_norm(Translation& state, const Node& node) {
  const Flow x = state.by_channel(node);
  require_axes(x.view.starts_with_batch(), "it does not normalise within each example");
  return normalise_groups(state, node, x, node.get<Index>("num_groups", 0));
}

}  // namespace

void add_group_norm(OnnxTable& table) {
  table.add_layer<GroupNorm>(write_group_norm, absorb_into_norm);
  table.add_operator("GroupNormalization", import_group_norm,
                     {"epsilon", "num_groups", "stash_type"});
  table.add_operator("InstanceNormalization", import_instance_norm, {"epsilon"});
}

}  // namespace lamina::converters
