#include "converters/onnx/patterns.hpp"

#include <utility>

#include <lamina/error.hpp>

namespace lamina::converters {

Sizes Producers::list(const Node* node, std::string_view attribute, std::size_t input) const {
  try {
    return node == nullptr ? Sizes() : constants_.list(*node, attribute, input);
  } catch (const InputError&) {
    return {};
  }
}

void replace(Node& node, std::string_view op, ValueName input, Attributes attributes) {
  node.inputs = {std::string(input)};
  node.op = op;
  node.attributes = std::move(attributes);
}

}  // namespace lamina::converters
