#pragma once

// Half precision on any processor: the operands are rounded, and the float32 kernels multiply them.

#include <cstddef>
#include <string>

#include <lamina/precision.hpp>
#include "core/fields.hpp"
#include "core/half.hpp"
#include "cpu_helpers/tasks.hpp"
#include "layers/contract/helper.hpp"

namespace lamina::cpu {

/// Rounds values to a half type, and leaves them in float32. At full precision it does nothing.
template <class T>
class Rounding {
 public:
  Rounding() = default;
  Rounding(const Kernels<T>& kernels, Precision precision, int threads)
      : kernels_(&kernels), precision_(precision), threads_(threads) {}

  [[nodiscard]] bool is_active() const { return precision_ != Precision::full; }

  /// `algorithm` for `lamina summary`, with the type that it rounds to.
  [[nodiscard]] std::string describe(const std::string& algorithm) const {
    if (!is_active()) return algorithm;
    const std::string type(name_of(precision_));
    return algorithm + (algorithm.empty() ? "" : ", ") + "rounded to " + type;
  }

  /// For a task that has the chunk in its cache.
  void in_place(T* matrix, const Chunk& chunk) const {
    if (!is_active()) return;
    T* values = matrix + chunk.offset();
    kernels_->round_to_half(precision_, values, chunk.size(), values);
  }

  /// On all threads. It returns the rounded values: `to`, or `from` if there is nothing to round.
  const T* run(const T* from, Index count, T* to) const {
    if (!is_active() || count == 0) return from;
    constexpr Index task_values = 16384;
    const Blocks parts(count, task_values);
    run_tasks(threads_, parts.count(), [&](Index task, int /*worker*/) {
      const Range part = parts[task];
      kernels_->round_to_half(precision_, from + part.begin, part.size(), to + part.begin);
    });
    return to;
  }

 private:
  const Kernels<T>* kernels_ = nullptr;
  Precision precision_ = Precision::full;
  int threads_ = 1;
};

/// Rounded copies of a layer's input and weight, in the scratch memory of one direction. Backward
/// rounds them again, because saved copies would double the memory of every layer's input.
template <class T>
class RoundedOperands {
 public:
  RoundedOperands() = default;
  /// The copies lie after all that `scratch_bytes` counts so far. A count is 0 if it needs no copy.
  RoundedOperands(const Rounding<T>& rounding, Index inputs, Index weights,
                  ScratchBytes& scratch_bytes)
      : rounding_(rounding), inputs_(inputs), weights_(weights) {
    if (!rounding.is_active()) return;
    input_ = Slot<T>(scratch_bytes, inputs);
    weight_ = Slot<T>(scratch_bytes, weights);
  }

  [[nodiscard]] const T* input(Operands<T> step) const {
    return rounding_.run(step.input(), inputs_, input_.in(step.scratch()));
  }
  [[nodiscard]] const T* weight(Operands<T> step) const {
    return rounding_.run(step.parameter(weight_name), weights_, weight_.in(step.scratch()));
  }

 private:
  Rounding<T> rounding_;
  Index inputs_ = 0;
  Index weights_ = 0;
  Slot<T> input_;
  Slot<T> weight_;
};

}  // namespace lamina::cpu
