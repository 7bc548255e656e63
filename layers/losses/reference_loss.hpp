#pragma once

// The reference maths of the built-in losses, for a request that has a `loss`.

#include "layers/builtin/reference_maths.hpp"

namespace lamina::reference {

/// Writes each example's loss. `logits` are the values before the activation, whose results are in
/// the step's output already.
template <class T>
void loss_forward(const HelperRequest& request, Operands<T> step, const T* logits);

/// Writes the gradient of the mean loss with respect to the logits.
template <class T>
void loss_backward(const HelperRequest& request, Operands<T> step, const T* logits, T* gradient);

}  // namespace lamina::reference
