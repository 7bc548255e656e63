#pragma once

// The examples of a batch of sequences may differ in length. Each is padded to the plan's number of
// steps, and all that pass between steps hold zeros there: values and their gradients. A helper may
// rely on that, and need not write the padding, because the plan clears it after each call.

#include <lamina/shape.hpp>
#include "core/random.hpp"

namespace lamina {

/// Turns a sequence's length into its length after some windows. Any chain of them has this form.
struct StepMap {
  Index offset = 0;
  Index divisor = 1;

  [[nodiscard]] LAMINA_HOST_DEVICE Index operator()(Index length) const {
    return (length + offset) / divisor;
  }
  /// The least length that leaves a step.
  [[nodiscard]] Index shortest() const { return divisor - offset; }
  [[nodiscard]] StepMap then(StepMap next) const {
    return {offset + next.offset * divisor, divisor * next.divisor};
  }

  friend bool operator==(const StepMap&, const StepMap&) = default;
};

/// The number of real positions in each example of one value. Images have no others.
struct Lengths {
  /// Those of the network's input, or null if no example is padded.
  const Index* of_input = nullptr;
  StepMap map{};
  /// With the padding.
  Index steps = 0;

  /// It is 0 only in a pass that carries state, for an example that has ended before.
  [[nodiscard]] LAMINA_HOST_DEVICE Index operator[](Index example) const {
    return of_input == nullptr ? steps : map(of_input[example]);
  }
  [[nodiscard]] bool are_full() const { return of_input == nullptr; }
  [[nodiscard]] Index total(Index batch) const {
    Index sum = 0;
    for (Index n = 0; n < batch; ++n) sum += (*this)[n];
    return sum;
  }
};

/// Which steps of a sequence a layer reads for one step of its output.
enum class StepReach {
  own_step,
  /// That and earlier ones, which a state can stand for.
  earlier_steps,
  /// Later ones too, or it changes their number.
  any_steps,
  /// It needs just the number of steps that it was made for, and so refuses lengths.
  fixed_steps
};

}  // namespace lamina
