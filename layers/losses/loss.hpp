#pragma once

#include <lamina/layers/output.hpp>
#include "layers/contract/layer.hpp"

namespace lamina {

/// The shape of `StepMemory::targets`: a row for each example, and then one of class weights.
[[nodiscard]] inline Shape loss_inputs_shape(const Layer& output, Index batch) {
  return {batch + 1, output.output_shape[0]};
}

/// Completes a tensor of that shape, whose rows for the examples hold their plain targets. It
/// smooths them and writes the weights. The negative log likelihood is linear in its targets, so
/// they are multiplied by the weights here, and its helpers need not read the last row.
void finish_loss_inputs(const Layer& output, Tensor& inputs);

/// Multiplies the loss, and so all gradients, by changing such a completed tensor.
void scale_loss(const Layer& output, double factor, Tensor& inputs);

}  // namespace lamina
