#pragma once

#include <map>
#include <string>
#include <string_view>

#include "converters/onnx/constants.hpp"

namespace lamina::converters {

/// The name of a value. A match that fails gives an empty one, which nothing produces.
using ValueName = std::string_view;

/// Finds what computes each value, for matching the nodes that spell out one operation. The nodes
/// must stay where they are.
class Producers {
 public:
  explicit Producers(const Constants& constants) : constants_(constants) {}

  void add(const Node& node) {
    for (const std::string& output : node.outputs) nodes_[output] = &node;
  }
  [[nodiscard]] const Constants& constants() const { return constants_; }

  /// Null unless `op` gives y.
  [[nodiscard]] const Node* node_of(std::string_view op, ValueName y) const {
    const auto found = nodes_.find(y);
    return y.empty() || found == nodes_.end() || found->second->op != op ? nullptr : found->second;
  }
  [[nodiscard]] ValueName input_of(std::string_view op, ValueName y, std::size_t i = 0) const {
    const Node* node = node_of(op, y);
    return node == nullptr || (op == "Min" && node->inputs.size() != 2) ? "" : node->input(i);
  }
  /// As `Constants::list`, but empty if the node is null or the list is not known yet.
  [[nodiscard]] Sizes list(const Node* node, std::string_view attribute, std::size_t input) const;

 private:
  const Constants& constants_;
  std::map<std::string, const Node*, std::less<>> nodes_;
};

/// Makes the node another operator of one input.
void replace(Node& node, std::string_view op, ValueName input, Attributes attributes = {});

}  // namespace lamina::converters
