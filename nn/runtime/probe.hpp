#pragma once

// A way into a running plan, for what must see or replace the values between its steps.

#include "nn/plan/plan.hpp"

namespace lamina {

enum class Direction { forward, backward };

/// One call of one step.
struct StepCall {
  const Plan& plan;
  const Step& step;
  Direction direction;
  const StepMemory& memory;

  void run() const {
    if (direction == Direction::forward) {
      step.helper->run_forward(memory);
    } else {
      step.helper->run_backward(memory);
    }
  }
};

class Probe {
 public:
  virtual ~Probe() = default;

  /// Gets every call of a pass, those of dropped steps included, and is the one to run it.
  virtual void call(const StepCall& call) = 0;
};

// These copy a value of the plan, or its gradient, between `memory` (in the value's own layout and
// on its own device) and an NCHW tensor on the host. They share no code with the plan's
// conversions.

void read_value(const Plan& plan, Index value, const void* memory, Tensor& result);
[[nodiscard]] Tensor read_value(const Plan& plan, Index value, const void* memory);
/// Casts to the plan's type.
void write_value(const Plan& plan, Index value, TensorView source, void* memory);

}  // namespace lamina
