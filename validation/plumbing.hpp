#pragma once

// Checks of the steps that a plan adds between its layers. They move values and compute next to
// nothing, so they are given patterns, and must get every bit right.

#include "nn/runtime/probe.hpp"
#include "validation/trial.hpp"

namespace lamina::validation {

/// Memory that checks reuse. Fresh pages cost more than the comparisons that fill them.
struct SpareTensors {
  Tensor actual;
  Tensor expected;
  Tensor original;
  /// What the first run of a call wrote.
  std::vector<Tensor> first_run;
};

/// A change of layout, storage or device must move distinct numbers to the right places.
[[nodiscard]] Verdict check_conversion(const StepCall& call, const Site& site, Trial& trial,
                                       SpareTensors& scratch);

/// Where branches meet, their gradients must add up.
[[nodiscard]] Verdict check_fork(const StepCall& call, const Site& site, Trial& trial,
                                 SpareTensors& scratch);

}  // namespace lamina::validation
