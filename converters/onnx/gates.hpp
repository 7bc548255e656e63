#pragma once

#include <string_view>

#include "converters/arrays.hpp"

namespace lamina::converters {

/// Which of our gates, and so of PyTorch's, each gate of ONNX's LSTM or GRU is.
[[nodiscard]] inline Sizes onnx_gate_order(std::string_view op) {
  return op == "LSTM" ? Sizes{0, 3, 1, 2} : Sizes{1, 0, 2};
}

}  // namespace lamina::converters
