#pragma once

// Where an activation's slope jumps, the last bit of its input decides the gradient.
//
// Most such slopes follow from the output, and a helper's backward pass is given the reference's.
// But that of hard_swish needs the input, and a norm may compute the input again to spare itself
// reading the output. Each helper rounds that input in its own way, so below float64 no gradient
// is sent back through the values next to a kink. A maximum has one too, where two values tie, and
// a max pool that is fused with a batch norm compares values of its own.

#include <span>
#include <vector>

#include "nn/runtime/probe.hpp"

namespace lamina::validation {

/// The multiples of this, from -2 to 2 times it, meet each kink of the activation.
[[nodiscard]] double spacing_of_kinks(Activation activation);

/// Whether a correct helper's rounding may put the layer's activation on the other side of a kink.
[[nodiscard]] bool may_cross_kinks(const Graph& graph, const Layer& layer, DType dtype);

/// What a forward call of the reference is about to give the layer's activation.
[[nodiscard]] Tensor activation_input_of(const StepCall& call, const Layer& layer,
                                         Precision precision);

/// The positions at which the float32 `input` of an activation is next to a kink.
[[nodiscard]] std::vector<Index> near_kinks(Activation activation, TensorView input);

/// Whether the layer is a max pool that a helper may fuse with the batch norm before it.
[[nodiscard]] bool may_cross_ties(const Graph& graph, const Layer& layer, DType dtype);

/// The positions in that pool's output whose window holds a near tie, or one of the input's
/// `kinks`.
[[nodiscard]] std::vector<Index> near_ties(const Layer& pool, TensorView input,
                                           std::span<const Index> kinks);

}  // namespace lamina::validation
