#pragma once

// Tells float32's rounding from a fault, by running the reference in both precisions.

#include <map>
#include <memory>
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
  [[nodiscard]] const Exact& of(Range layers, const TensorId& tensor);
  /// The recorded `score`, with its loss computed from the layer `first` on.
  [[nodiscard]] Exact of_score(Index first, double score);

 private:
  struct Findings {
    std::map<TensorId, Exact> tensors;
    double loss = 0;
    double loss_rounding = 0;
  };

  [[nodiscard]] Findings measure(Range layers, const PlanKey& key);

  const Blueprint& reference_;
  const Snapshot& state_;
  PlanKey key_;
  const DataSet& batch_;
  const Recording& recording_;
  std::unique_ptr<Engine> narrow_;
  std::unique_ptr<Engine> wide_;
  std::map<std::pair<Index, Index>, Findings> by_layers_;
  std::map<Index, Findings> by_first_layer_;
};

}  // namespace lamina::validation
