#include "converters/onnx/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "converters/onnx/operators.hpp"

namespace lamina::converters {

LayerRow OnnxTable::layer(std::string_view type) const {
  const auto found = layers_.find(type);
  return found == layers_.end() ? LayerRow{} : found->second;
}

OperatorImport OnnxTable::import_for(const Node& node) const {
  const auto found = operators_.find(node.op);
  if (found == operators_.end()) return nullptr;
  const OperatorRow& row = found->second;
  for (const auto& attribute : node.attributes) {
    require(std::ranges::count(row.attributes, attribute.first) > 0,
            fmt::format("its attribute {} is unknown", attribute.first));
  }
  return row.translate;
}

const OnnxTable& onnx_table() {
  static const OnnxTable table = [] {
    OnnxTable rows;
    add_general_operators(rows);
    add_listed_layers(rows);
    return rows;
  }();
  return table;
}

}  // namespace lamina::converters
