#pragma once

// Computes the operators that exporters apply to constants: to sizes, to weights, and for masks and
// tables of positions. Faults throw InputError.

#include <span>
#include <string_view>
#include <vector>

#include "converters/onnx/constants.hpp"

namespace lamina::converters {

[[nodiscard]] bool can_fold(std::string_view op);
/// The node's outputs.
[[nodiscard]] std::vector<Tensor> compute(const Node& node, const Constants& constants);

[[nodiscard]] std::span<const Index> integers_of(const Tensor& tensor);

}  // namespace lamina::converters
