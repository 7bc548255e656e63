#pragma once

// Attention reaches an import in pieces: the projections, the scores, a mask, a softmax, a product
// with the values and one more projection. These are its states on the way. Faults throw
// InputError.

#include <vector>

#include "converters/arrays.hpp"

namespace lamina::converters {

/// Channels of a layer, times a number.
struct HeadInput {
  Index layer = 0;
  Sizes channels{};
  double scale = 1;
};

/// Some heads of one size. Each list holds all their channels, head by head.
struct AttentionHeads {
  Index size = 0;
  bool is_causal = false;
  std::vector<HeadInput> queries{};
  std::vector<HeadInput> keys{};
  std::vector<HeadInput> values{};
};

/// Queries times keys. A view takes the heads as its channels, and [query, key] as its positions.
struct AttentionScores {
  /// Without the values.
  AttentionHeads heads;
  Index steps = 0;
  /// The most that a causal mask has added to a later step, in units of the flow's scale.
  double mask = 0;
  bool are_probabilities = false;
};

}  // namespace lamina::converters
