// `class_token`, which is a Concat of constants and a sequence.

#include <algorithm>

#include <lamina/layers/class_token.hpp>
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"

namespace lamina::converters {
namespace {

std::string write_class_token(LayerWriter& writer) {
  const std::string batch =
      writer.node("Gather", {writer.node("Shape", {writer.input()}), writer.list({0})});
  const std::string shape =
      writer.node("Concat", {batch, writer.list({1, 1})}, {{"axis", Index{0}}});
  const std::string tokens =
      writer.node("Expand", {writer.transpose(writer.parameter("weight"), {1, 0}), shape});
  return writer.node("Concat", {tokens, writer.input()}, {{"axis", Index{2}}});
}

/// The same axes, with that many steps along one of them.
View with_steps(std::vector<Loops> axes, Index axis, Index steps) {
  axes[axis] = {{Role::position, steps}};
  return View::of_axes(axes);
}

}  // namespace

Flow import_class_token(Translation& state, const Node& node) {
  const std::size_t last = node.inputs.size() - 1;
  const auto is_constant = [&](const std::string& name) {
    return state.constants.find(name) != nullptr;
  };
  constexpr std::string_view reason =
      "Lamina can join constants to computed values only as tokens before the steps of one "
      "sequence";
  require(std::ranges::all_of(std::span(node.inputs).first(last), is_constant), reason);
  const Flow x = state.flow(node, last);
  const std::vector<Loops> axes = x.view.axes();
  const Index axis = axis_among(node.get<Index>("axis", 1), x.view.rank());
  const Index steps = x.view.count(Role::position);
  require_axes(runs_over(axes[axis], Role::position, steps), reason);

  const Index channels = x.view.count(Role::channel);
  Tensor tokens({0, channels}, DType::float64);
  for (std::size_t i = 0; i < last; ++i) {
    const Tensor& constant = state.parameter(node, i);
    require(constant.shape().rank() == axes.size() && constant.size() > 0, "its inputs do not fit");
    const Index count = constant.shape()[axis];
    View view = with_steps(axes, axis, count);
    const Tensor rows = rows_by_position(Spread(constant, view), count, channels);
    check_computed_size({tokens.shape()[0] + count, channels}, DType::float32);
    tokens = joined(std::vector<const Tensor*>{&tokens, &rows}, 0);
  }
  const Index count = tokens.shape()[0];
  const Index layer = state.add(node, ClassToken{count}, {as_sequence(state, x.layer)});
  state.draft.set(layer, "weight", std::move(tokens));
  state.notice_fixed_steps(layer);
  return {layer, with_steps(axes, axis, count + steps)};
}

void add_class_token(OnnxTable& table) { table.add_layer<ClassToken>(write_class_token); }

}  // namespace lamina::converters
