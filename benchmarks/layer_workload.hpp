#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <lamina/layer_config.hpp>
#include "benchmarks/case.hpp"
#include "cpu_helpers/bfloat16/unit.hpp"

namespace lamina::benchmarks {

enum class Pass { forward, input_gradient, weight_gradient, forward_and_backward };

struct LayerProblem {
  /// Only the forward pass may have more than one layer.
  std::vector<LayerConfig> chain;
  /// Of one example.
  std::vector<Shape> inputs;
  Index batch = 1;
  Pass pass = Pass::forward;
  /// Whether one helper must run the whole chain, or each layer has its own.
  bool fused = false;
  Precision precision = Precision::full;
  /// The instructions that must multiply its bfloat16, in place of the float32 kernels.
  std::optional<cpu::Bfloat16Unit> unit{};
};

/// Runs the CPU helpers as training does, and checks them against the reference.
[[nodiscard]] std::unique_ptr<Workload> make_layer_workload(const LayerProblem& problem);

}  // namespace lamina::benchmarks
