#pragma once

#include <compare>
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

/// Names one tensor of a recording.
struct TensorId {
  enum class Kind { output, input_gradient, parameter };

  Kind kind;
  Index layer;
  /// Among the layer's inputs or parameters.
  std::size_t position = 0;

  friend auto operator<=>(const TensorId&, const TensorId&) = default;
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

  [[nodiscard]] const Expected& at(const TensorId& id) const;
  /// What a layer reads from `source`: a layer, or `network_input`.
  [[nodiscard]] const Tensor& output_of(Index source) const {
    return source == network_input ? features : layers[source].output.values;
  }
};

/// Runs the pass with no fusion.
[[nodiscard]] Recording record(Engine& engine, PlanKey key, const DataSet& batch);

}  // namespace lamina::validation
