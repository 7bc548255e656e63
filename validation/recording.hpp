#pragma once

#include <compare>
#include <memory>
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
  /// The share of the output that is not padding.
  double real_share = 1;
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

/// A batch or, if the plan carries state, some of its steps, with the key of its pass.
struct Part {
  PlanKey key;
  DataSet batch;
};

struct RecordedPart;

/// All that goes into and comes out of each layer in one pass. Sequences have the plan's number of
/// steps, and zeros in their padding.
struct Recording {
  /// In the network's type, unless they are ids.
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
  DType dtype = DType::float32;
  /// Those of the features, or 0 if they are no sequences.
  Index steps = 0;
  /// Whether it is a slice of a longer recording that goes on after it. What a layer keeps of the
  /// last step is then unknown.
  bool is_unfinished = false;
  /// In their order, the parts whose state the pass starts from. All had the same parameters.
  std::vector<std::shared_ptr<const RecordedPart>> earlier{};

  [[nodiscard]] const Expected& at(const TensorId& id) const;
  /// What a layer reads from `source`: a layer, or `network_input`.
  [[nodiscard]] const Tensor& output_of(Index source) const {
    return source == network_input ? features : layers[source].output.values;
  }
};

struct RecordedPart {
  Part part;
  Recording recording;
};

/// Runs the pass with no fusion. In float16, it leaves the engine with a loss scale that keeps the
/// gradients well inside that type's range, if there is one.
///
/// With half `storage`, a helper that keeps its values in that type can be given exactly what the
/// reference read. The features must have been rounded to it.
[[nodiscard]] Recording record(Engine& engine, const PlanKey& key, const DataSet& batch,
                               Storage storage = Storage::full);
/// The same in the memory of another recording of this engine, and after its `earlier` parts.
void record(Engine& engine, PlanKey key, const DataSet& batch, Storage storage, Recording& into);

/// Rounds float32 values to a half type. It does nothing for `full`.
void round_to(Storage storage, Tensor& tensor, int threads = 1);

}  // namespace lamina::validation
