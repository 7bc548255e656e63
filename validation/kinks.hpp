#pragma once

// Where an activation's slope jumps, the last bit of its input decides the gradient.
//
// Most such slopes follow from the output, and a helper's backward pass is given the reference's.
// That of hard_swish needs the input, which a helper computes and keeps for itself. So below
// float64, no gradient is sent back through the values next to its kinks.

#include "layers/contract/layer.hpp"

namespace lamina::validation {

/// The multiples of this, from -2 to 2 times it, meet each kink of the activation and lie on both
/// sides of zero.
[[nodiscard]] double spacing_of_kinks(Activation activation);

/// Whether a correct helper's rounding may put the layer's activation on the other side of a kink.
[[nodiscard]] bool may_cross_kinks(const Layer& layer, DType dtype);

/// Sets the float32 `upstream` to zero wherever the activation's input is near one.
void avoid_kinks(TensorView activation_input, Tensor& upstream);

}  // namespace lamina::validation
