#pragma once

// What the pooling layers share.

#include "layers/builtin/window.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {

struct PoolRule {
  PoolMode mode = PoolMode::max;
  bool count_padding = false;
};

[[nodiscard]] PoolRule pool_rule_of(const Layer& layer);

/// The window that the layer would have if one example were not padded. `lengths` are those of a
/// StepMemory.
[[nodiscard]] Window window_of_example(const Layer& layer, const Index* lengths, Index example);

[[nodiscard]] HelperChoice make_reference_pooling(const HelperRequest& request);

}  // namespace lamina
