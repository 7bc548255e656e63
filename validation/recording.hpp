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
  /// Over what each direction gave. NaN if a value is.
  double largest_forward = 0;
  double largest_backward = 0;
  /// Of the gradients that are rounded to a half type.
  double largest_gradient = 0;
  /// All gradients are this many times too large.
  double loss_scale = 1;
  /// The type to which every layer's output and input gradients were rounded, but a loss's output.
  Storage storage = Storage::full;

  [[nodiscard]] const Expected& at(const TensorId& id) const;
  /// What a layer reads from `source`: a layer, or `network_input`.
  [[nodiscard]] const Tensor& output_of(Index source) const {
    return source == network_input ? features : layers[source].output.values;
  }
};

/// Runs the pass with no fusion. In float16, it leaves the engine with a loss scale that keeps the
/// gradients well inside that type's range, if there is one.
///
/// With half `storage`, a helper that keeps its values in that type can be given exactly what the
/// reference read. The features must have been rounded to it.
[[nodiscard]] Recording record(Engine& engine, const PlanKey& key, const DataSet& batch,
                               Storage storage = Storage::full);
/// The same in the memory of an earlier recording of this engine.
void record(Engine& engine, PlanKey key, const DataSet& batch, Storage storage, Recording& into);

/// Rounds float32 values to a half type. It does nothing for `full`.
void round_to(Storage storage, Tensor& tensor, int threads = 1);

}  // namespace lamina::validation
