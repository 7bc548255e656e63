#include <utility>

#include <lamina/layers/global_pool.hpp>
#include <lamina/layers/multiply.hpp>
#include <lamina/layers/reshape.hpp>
#include <lamina/layers/upsample2d.hpp>
#include "converters/fixed_layers.hpp"
#include "converters/onnx/operators.hpp"

namespace lamina::converters {
namespace {

std::string write_multiply(LayerWriter& writer) {
  const std::vector<Shape>& shapes = writer.layer().input_shapes;
  Names inputs = writer.inputs();
  if (shapes[1].rank() < shapes[0].rank()) {
    const Sizes axes = counting_from(2, static_cast<Index>(shapes[0].rank()) - 1);
    inputs[1] = writer.node("Unsqueeze", {inputs[1], writer.list(axes)});
  }
  return writer.node("Mul", inputs);
}

/// Whether broadcasting repeats `gate` for all channels or all positions of `x`, and no more.
bool is_repeated_over(Role role, const View& gate, const View& x) {
  std::vector<Loops> axes = x.axes();
  for (Loops& axis : axes) {
    if (has_only(axis, role)) axis.clear();
  }
  const View rest = View::of_axes(axes);
  return gate.rank() <= x.rank() && rest.count(role) == 1 && are_alike(rest, gate);
}

/// One pixel that is spread over an image serves a product as it is.
Index before_spreading(const Draft& draft, Index layer) {
  if (!draft.is<Upsample2D>(layer) || !has_one_position(draft.layer(layer).input_shape())) {
    return layer;
  }
  const Index pixel = draft.layer(layer).inputs.front();
  const bool was_row = draft.is<Reshape>(pixel) && draft.layer(pixel).input_shape().rank() == 1;
  return was_row ? draft.layer(pixel).inputs.front() : pixel;
}

/// The layer's inputs, where `gate` is broadcast against `x` or is like it.
std::vector<Index> factors_of(Translation& state, const Node& node, const Flow& x,
                              const Flow& gate) {
  Draft& draft = state.draft;
  const Shape shape = draft.shape_of(x.layer);
  if (are_alike(x.view, gate.view)) {
    std::vector<Index> both = alike(state, {x.layer, gate.layer});
    if (before_spreading(draft, both[0]) != both[0]) std::swap(both[0], both[1]);
    return {both[0], before_spreading(draft, both[1])};
  }
  if (is_repeated_over(Role::position, gate.view, x.view)) {
    const std::size_t rank = draft.shape_of(gate.layer).rank();
    const bool fits = rank == 1 || (rank == 3 && shape.rank() == 3);
    return {x.layer, fits ? gate.layer : draft.add("", GlobalPool{}, {gate.layer})};
  }
  require_axes(is_repeated_over(Role::channel, gate.view, x.view),
               "its inputs have neither one shape and order, nor is one of them a factor for each "
               "channel or for each position of the other");
  check_computed_size({shape[0]}, DType::int64);
  return alike(state, {x.layer, add_choice(draft, node.name + "/repeated", gate.layer,
                                           Sizes(shape[0], 0), shape[0])});
}

Flow import_multiply(Translation& state, const Node& node) {
  if (has_constant_operand(state, node)) return import_arithmetic(state, node);
  Flow x = state.flow(node, 0);
  Flow gate = state.flow(node, 1);
  const auto extent = [&](const Flow& y) {
    return std::pair(state.draft.shape_of(y.layer).elements(), y.view.rank());
  };
  if (extent(gate) > extent(x)) std::swap(x, gate);
  return {state.add(node, Multiply{}, factors_of(state, node, x, gate)), x.view};
}

}  // namespace

void add_multiply(OnnxTable& table) {
  table.add_layer<Multiply>(write_multiply);
  table.add_operator("Mul", import_multiply);
}

}  // namespace lamina::converters
