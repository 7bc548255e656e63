#pragma once

// These copy a value of a plan, or its gradient, between `memory` (in the value's own layout and
// storage, and on its own device) and NCHW on the host. They share no code with the plan's
// conversions, so the validator can judge those with them.

#include "nn/plan/plan.hpp"

namespace lamina {

/// `to` has room for the value.
void download_value(const Plan& plan, Index value, const void* memory, void* to);
void read_value(const Plan& plan, Index value, const void* memory, Tensor& result);
[[nodiscard]] Tensor read_value(const Plan& plan, Index value, const void* memory);
/// Casts to the value's type.
void write_value(const Plan& plan, Index value, TensorView source, void* memory);

}  // namespace lamina
