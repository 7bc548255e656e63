#pragma once

// Tells rounding from a fault, by running the reference in float64 too.

#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "validation/recording.hpp"
#include "validation/snapshot.hpp"
#include "validation/trial.hpp"

namespace lamina::validation {

[[nodiscard]] bool is_recurrent(const Layer& layer);

/// For one recorded pass. It does no work until it is asked, and keeps its answers. It refers to
/// all that it is given.
///
/// Nothing is wider than float64. There it measures how far the last bits of the inputs move the
/// reference.
class Rounding {
 public:
  /// `state` is the network's as the pass began.
  Rounding(const Blueprint& reference, const Snapshot& state, const PlanKey& key,
           const DataSet& batch, const Recording& recording);

  /// Whether rounding may take these layers past the limit. In float64, it takes a recurrent layer
  /// that magnifies it from step to step.
  [[nodiscard]] bool covers(Range layers) const;
  /// A tensor of consecutive `layers`, which get their recorded inputs and upstream gradient, as
  /// the helper that fuses them does.
  ///
  /// Where the `roundings` are the same, it measures float32's alone, and otherwise the half
  /// type's.
  [[nodiscard]] const Exact& of(Range layers, const TensorId& tensor, Roundings roundings);
  /// For the recorded `score`, with its loss computed from the layer `first` on.
  [[nodiscard]] Leeway leeway_of_score(Index first, double score, Roundings roundings);

 private:
  struct Findings {
    std::map<TensorId, Exact> tensors;
    double loss = 0;
    double loss_rounding = 0;
  };

  [[nodiscard]] Exact of_score(Index first, double score, Roundings roundings);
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
