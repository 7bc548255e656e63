#pragma once

#include <memory>
#include <optional>

#include <lamina/tensor.hpp>

namespace lamina {

/// Sequences that are padded to one number of steps. What the padding holds never matters.
struct PaddedSequences {
  PaddedSequences(TensorView own_features, TensorView own_lengths)
      : features(own_features), lengths(own_lengths) {}

  /// [N, C, T], or [N, T] ids.
  TensorView features;
  /// [N]: how many steps of each are real.
  TensorView lengths;
};

/// What a network needs of the earlier steps of some sequences in order to take the next. It comes
/// from `MultiLayerNetwork::make_state`, and serves only that network, on one thread at a time.
class SequenceState {
 public:
  SequenceState(SequenceState&& other) noexcept;
  SequenceState& operator=(SequenceState&& other) noexcept;
  ~SequenceState();

  /// How many steps have been taken.
  [[nodiscard]] Index steps() const;
  /// How many more can be. It is empty unless attention or a position embedding sets a limit.
  [[nodiscard]] std::optional<Index> room() const;
  /// Goes back to the start, for new sequences.
  void reset();

 private:
  friend class MultiLayerNetwork;
  struct Content;

  explicit SequenceState(std::unique_ptr<Content> content);

  std::unique_ptr<Content> content_;
};

}  // namespace lamina
