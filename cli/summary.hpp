#pragma once

#include "layers/contract/layer.hpp"

namespace lamina::cli {

/// A layer's parameters, without its running statistics.
[[nodiscard]] Index trained_values(const Layer& layer);

}  // namespace lamina::cli
