#pragma once

// A recurrent layer in cuDNN's terms. None of this needs a GPU.

#include "cudnn_helpers/runtime/descriptors.hpp"
#include "layers/sequences/recurrent.hpp"

namespace lamina::cudnn {

using RnnDescriptor = Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor>;
using SequencesDescriptor = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

/// What cuDNN may round the operands of a recurrent layer's products to.
enum class RnnRounding { none, tf32, float16 };

/// All its tensors have the type `dtype`. With a half type there, cuDNN would keep the cells and
/// the weights' gradients in that too.
[[nodiscard]] RnnDescriptor describe_rnn(const Recurrence& shape, DType dtype,
                                         RnnRounding rounding);
/// For the hidden states, and for the cells.
[[nodiscard]] TensorDescriptor describe_states(const Recurrence& shape, DType dtype, Index batch);

/// A layer's input and output as [batch, steps, channels], with the length of each example.
struct RnnSequences {
  /// The lengths are at least 1. Throws Unsupported if there are too many steps.
  RnnSequences(const Recurrence& shape, DType dtype, std::span<const int> lengths);

  SequencesDescriptor x;
  SequencesDescriptor y;
};

}  // namespace lamina::cudnn
