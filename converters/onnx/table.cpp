#include "converters/onnx/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "converters/onnx/operators.hpp"

namespace lamina::converters {

void OnnxTable::add_operator(std::string_view op, OperatorImport translate,
                             std::vector<std::string_view> attributes) {
  const auto alone = [translate](Translation& state, const Node& node) {
    return std::vector{translate(state, node)};
  };
  operators_[op] = {alone, std::move(attributes)};
}

LayerRow OnnxTable::layer(std::string_view type) const {
  const auto found = layers_.find(type);
  return found == layers_.end() ? LayerRow{} : found->second;
}

const OperatorRow* OnnxTable::import_for(const Node& node) const {
  const auto found = operators_.find(node.op);
  if (found == operators_.end()) return nullptr;
  const OperatorRow& row = found->second;
  for (const auto& attribute : node.attributes) {
    require(std::ranges::count(row.attributes, attribute.first) > 0,
            fmt::format("its attribute {} is unknown", attribute.first));
  }
  return &row;
}

const OnnxTable& onnx_table() {
  static const OnnxTable table = [] {
    OnnxTable rows;
    add_general_operators(rows);
    add_rearranging_operators(rows);
    add_listed_layers(rows);
    return rows;
  }();
  return table;
}

}  // namespace lamina::converters
