#pragma once

#include "core/arithmetic.hpp"

namespace lamina {

struct Blueprint;

/// How inference cuts a batch into parts.
class InferenceParts {
 public:
  struct Split {
    Blocks parts;
    /// Whether each thread takes parts of its own through all layers, and so never waits for
    /// another or reads what another wrote. If not, all threads share each layer of one part at a
    /// time.
    bool side_by_side = false;
  };

  explicit InferenceParts(const Blueprint& blueprint);

  /// Sequences may have far more `example_values` than the network's own.
  [[nodiscard]] Split of(Index examples, Index example_values, bool in_turn = false) const;
  /// The most examples at a time. It keeps the largest activation near 4 million values, and so in
  /// the last-level cache.
  [[nodiscard]] Index most() const { return most_; }

 private:
  Index input_values_;
  Index most_;
  /// 1 unless parts may run side by side.
  Index threads_;
  /// How many multiply-adds of one example a weight serves.
  double uses_of_a_weight_ = 0;
};

}  // namespace lamina
