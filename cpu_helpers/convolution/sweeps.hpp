#pragma once

// A convolution layer as sweeps. A transposed one has those of the convolution whose input gradient
// it computes, so its forward pass is the backward sweeps.

#include <vector>

#include "cpu_helpers/sweep.hpp"
#include "layers/builtin/convolution.hpp"

namespace lamina::cpu {

[[nodiscard]] Sweep forward_sweep(const HelperRequest& request);
/// One for each phase of the stride.
[[nodiscard]] std::vector<Sweep> backward_sweeps(const HelperRequest& request);

}  // namespace lamina::cpu
