#include <fmt/core.h>

#include <lamina/layers/add.hpp>
#include "converters/onnx/operators.hpp"

namespace lamina::converters {
namespace {

std::string write_sum(LayerWriter& writer) {
  return writer.node(writer.inputs().size() == 2 ? "Add" : "Sum", writer.inputs());
}

Flow import_sum(Translation& state, const Node& node) {
  const std::vector<Flow> parts = all_flows(state, node);
  if (parts.size() == 1) return parts.front();
  for (const Flow& part : parts) {
    require(part.shape == parts.front().shape,
            fmt::format("it broadcasts {} against {}", to_string(part.shape),
                        to_string(parts.front().shape)));
  }
  return {state.add(node, Add{}, layers_of(state, parts)).layer, parts.front().shape};
}

Flow import_add(Translation& state, const Node& node) {
  return has_constant_operand(state, node) ? import_arithmetic(state, node)
                                           : import_sum(state, node);
}

}  // namespace

void add_add(OnnxTable& table) {
  table.add_layer<Add>(write_sum);
  table.add_operator("Add", import_add);
  table.add_operator("Sum", import_sum);
}

}  // namespace lamina::converters
