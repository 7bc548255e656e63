#pragma once

// Ways to see the calls of a running plan.

#include "nn/plan/plan.hpp"

namespace lamina {

enum class Direction { forward, backward };

/// One call of one step.
struct StepCall {
  const Plan& plan;
  const Step& step;
  Direction direction;
  const StepMemory& memory;

  /// Calls the helper, and keeps the padding of sequences at zero around it.
  void run() const;
};

/// Watches every call of a pass, those of dropped steps included.
class Probe {
 public:
  virtual ~Probe() = default;

  virtual void before(const StepCall& /*call*/) {}
  virtual void after(const StepCall& /*call*/) {}
};

/// Takes every call of a pass in the executor's place. It is for the validator, which replaces a
/// step's values, and runs it several times or not at all.
class StepRunner {
 public:
  virtual ~StepRunner() = default;

  virtual void call(const StepCall& call) = 0;
};

}  // namespace lamina
