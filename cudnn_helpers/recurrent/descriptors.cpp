#include "cudnn_helpers/recurrent/descriptors.hpp"

#include <array>

namespace lamina::cudnn {
namespace {

cudnnMathType_t math_type(DType dtype, RnnRounding rounding) {
  if (dtype == DType::float64) return CUDNN_DEFAULT_MATH;
  switch (rounding) {
    case RnnRounding::tf32: return CUDNN_DEFAULT_MATH;
    case RnnRounding::float16: return CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
    case RnnRounding::none: break;
  }
  return CUDNN_FMA_MATH;
}

SequencesDescriptor describe_sequences(DType dtype, Index steps, Index channels,
                                       std::span<const int> lengths) {
  if (steps > 65'535) throw Unsupported("cuDNN's recurrent layers take at most 65535 steps");
  require_addressable({std::ssize(lengths), steps, channels});
  double padding = 0;  // its first bytes are a float's zero too
  SequencesDescriptor sequences(cudnnCreateRNNDataDescriptor, "create a descriptor");
  check(cudnnSetRNNDataDescriptor(
            sequences, data_type(dtype), CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED, narrow(steps),
            narrow(std::ssize(lengths)), narrow(channels), lengths.data(), &padding),
        "describe sequences");
  return sequences;
}

}  // namespace

// Only the standard algorithm takes examples of different lengths.
RnnDescriptor describe_rnn(const Recurrence& shape, DType dtype, RnnRounding rounding) {
  RnnDescriptor rnn(cudnnCreateRNNDescriptor, "create a descriptor");
  check(cudnnSetRNNDescriptor_v8(
            rnn, CUDNN_RNN_ALGO_STANDARD, shape.cell == CellKind::lstm ? CUDNN_LSTM : CUDNN_GRU,
            CUDNN_RNN_DOUBLE_BIAS,
            shape.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
            data_type(dtype), data_type(dtype), math_type(dtype, rounding), narrow(shape.inputs),
            narrow(shape.units), /*projSize=*/narrow(shape.units), /*numLayers=*/1,
            /*dropoutDesc=*/nullptr, CUDNN_RNN_PADDED_IO_ENABLED),
        "describe a recurrent layer");
  return rnn;
}

TensorDescriptor describe_states(const Recurrence& shape, DType dtype, Index batch) {
  require_addressable({shape.directions, batch, shape.units});
  const std::array sizes{narrow(shape.directions), narrow(batch), narrow(shape.units)};
  const std::array strides{sizes[1] * sizes[2], sizes[2], 1};
  TensorDescriptor states(cudnnCreateTensorDescriptor, "create a descriptor");
  check(cudnnSetTensorNdDescriptor(states, data_type(dtype), 3, sizes.data(), strides.data()),
        "describe a recurrent layer's states");
  return states;
}

RnnSequences::RnnSequences(const Recurrence& shape, DType dtype, std::span<const int> lengths)
    : x(describe_sequences(dtype, shape.steps, shape.inputs, lengths)),
      y(describe_sequences(dtype, shape.steps, shape.directions * shape.units, lengths)) {}

}  // namespace lamina::cudnn
