#include <lamina/layers/add.hpp>
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"

namespace lamina::converters {
namespace {

std::string write_sum(LayerWriter& writer) {
  return writer.node(writer.inputs().size() == 2 ? "Add" : "Sum", writer.inputs());
}

Flow import_sum(Translation& state, const Node& node) {
  Flow sum = state.flow(node);
  if (node.inputs.size() == 1) return sum;
  std::vector<Index> layers{sum.layer};
  for (std::size_t i = 1; i < node.inputs.size(); ++i) {
    Flow part = state.numbers(node, i);
    if (node.op == "Sub") part.scale = -part.scale;
    part = settled(state, node, part);
    require(
        are_alike(part.view, sum.view),
        "it broadcasts one input against another, or they hold their values in different orders");
    if (part.view.rank() > sum.view.rank()) sum.view = part.view;
    layers.push_back(part.layer);
  }
  return {state.add(node, Add{}, alike(state, layers)), sum.view};
}

Flow import_add(Translation& state, const Node& node) {
  return has_constant_operand(state, node) ? import_arithmetic(state, node)
                                           : import_sum(state, node);
}

}  // namespace

void add_add(OnnxTable& table) {
  table.add_layer<Add>(write_sum);
  table.add_operator("Add", import_add);
  table.add_operator("Sub", import_add);
  table.add_operator("Sum", import_sum);
}

}  // namespace lamina::converters
