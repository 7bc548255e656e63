#pragma once

#include <cmath>
#include <vector>

#include "nn/runtime/engine.hpp"
#include "validation/comparator.hpp"

namespace lamina::validation {

struct LayerRecord {
  Expected output{};
  Tensor output_gradient{};
  std::vector<Expected> input_gradients{};
  /// For each parameter its gradient, before l1 and l2, or its next value if it is a statistic.
  std::vector<Expected> parameters{};
};

/// All that goes into and comes out of each layer in one pass.
struct Recording {
  /// In the network's type.
  Tensor features{};
  std::vector<LayerRecord> layers{};
  /// Without the penalty.
  double loss = 0;
  /// Over all of it. NaN if a value is.
  double largest_value = 0;
};

/// Runs the pass with no fusion.
[[nodiscard]] Recording record(Engine& engine, PlanKey key, const DataSet& batch);

/// Whether under one in a hundred values differs from zero.
[[nodiscard]] bool is_nearly_all_zero(TensorView tensor);

/// A score is a sum of differences of logits, so below 1 its rounding no longer shrinks with it.
[[nodiscard]] Expected expected_score(double score);

/// A running mean that cancels to zero is measured against the deviation beside it, which is the
/// root of `largest_statistic`.
[[nodiscard]] inline double deviation_beside(double largest_statistic) {
  return std::sqrt(largest_statistic);
}

}  // namespace lamina::validation
