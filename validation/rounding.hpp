#pragma once

// Tells rounding from a fault, by running the reference in float64 too.

#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "validation/recording.hpp"
#include "validation/snapshot.hpp"

namespace lamina::validation {

/// For one recorded pass in float32. It does no work until it is asked, and keeps its answers. It
/// refers to all that it is given.
class Rounding {
 public:
  /// `state` is the network's as the pass began.
  Rounding(const Blueprint& reference, const Snapshot& state, const PlanKey& key,
           const DataSet& batch, const Recording& recording);

  /// A tensor of consecutive `layers`, which get their recorded inputs and upstream gradient, as
  /// the helper that fuses them does.
  ///
  /// Where the `roundings` are the same, it measures float32's alone, and otherwise the half
  /// type's.
  [[nodiscard]] const Exact& of(Range layers, const TensorId& tensor, Roundings roundings);
  /// The recorded `score`, with its loss computed from the layer `first` on.
  [[nodiscard]] Exact of_score(Index first, double score, Roundings roundings);

 private:
  struct Findings {
    std::map<TensorId, Exact> tensors;
    double loss = 0;
    double loss_rounding = 0;
  };

  [[nodiscard]] Findings measure(Range layers, const PlanKey& key, Roundings roundings);
  /// The reference, in the recorded state.
  [[nodiscard]] Engine& engine_in(DType dtype, Precision precision);

  const Blueprint& reference_;
  const Snapshot& state_;
  PlanKey key_;
  const DataSet& batch_;
  const Recording& recording_;
  std::map<std::pair<DType, Precision>, std::unique_ptr<Engine>> engines_;
  std::map<std::tuple<Index, Index, Roundings>, Findings> by_layers_;
  std::map<std::pair<Index, Roundings>, Findings> by_first_layer_;
};

}  // namespace lamina::validation
