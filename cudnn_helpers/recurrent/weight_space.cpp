#include "cudnn_helpers/recurrent/weight_space.hpp"

#include <algorithm>

namespace lamina::cudnn {
namespace {

/// Where cuDNN wants the matrix and the bias of one gate, in bytes.
struct GatePlaces {
  std::ptrdiff_t matrix;
  std::ptrdiff_t bias;
};

/// The ids count through the gates of the input, in PyTorch's order, and then those of the state.
GatePlaces places_of_gate(const LockedQueue& queue, cudnnRNNDescriptor_t rnn, const Buffer& space,
                          Index direction, Index id) {
  const TensorDescriptor matrix_shape(cudnnCreateTensorDescriptor, "create a descriptor");
  const TensorDescriptor bias_shape(cudnnCreateTensorDescriptor, "create a descriptor");
  void* matrix = nullptr;
  void* bias = nullptr;
  check(cudnnGetRNNWeightParams(queue.cudnn(), rnn, narrow(direction), space.size(), space.data(),
                                narrow(id), matrix_shape, &matrix, bias_shape, &bias),
        "place a recurrent layer's weights");
  return {static_cast<std::byte*>(matrix) - space.data(),
          static_cast<std::byte*>(bias) - space.data()};
}

/// Each piece costs a launch, so one that carries on another joins it.
void add_piece(std::vector<WeightSpace::Piece>& pieces, const WeightSpace::Piece& next) {
  const auto before = std::ranges::find_if(pieces, [&](const WeightSpace::Piece& piece) {
    return piece.parameter == next.parameter &&
           piece.in_parameter + piece.size == next.in_parameter &&
           piece.in_space + piece.size == next.in_space;
  });
  if (before == pieces.end()) return pieces.push_back(next);
  before->size += next.size;
}

}  // namespace

WeightSpace::WeightSpace(const Gpu& gpu, cudnnRNNDescriptor_t rnn, const Recurrence& shape,
                         DType dtype) {
  require_addressable({shape.directions, shape.gates() * shape.units, shape.inputs + shape.units});
  const LockedQueue queue(gpu);
  check(cudnnGetRNNWeightSpaceSize(queue.cudnn(), rnn, &bytes), "size a recurrent layer's weights");
  const Buffer space(gpu, bytes);  // cuDNN gives addresses within a space, and not offsets
  const auto value_bytes = static_cast<Index>(bytes_of(1, dtype));
  for (Index direction = 0; direction < shape.directions; ++direction) {
    const RecurrentNames& names = recurrent_names[direction];
    for (Index id = 0; id < 2 * shape.gates(); ++id) {
      const auto [matrix, bias] = places_of_gate(queue, rnn, space, direction, id);
      const bool is_of_input = id < shape.gates();
      const Index gate = id % shape.gates();
      const Index size = shape.units * (is_of_input ? shape.inputs : shape.units);
      add_piece(pieces, {is_of_input ? names.weight_ih : names.weight_hh, true, gate * size,
                         matrix / value_bytes, size});
      add_piece(pieces, {is_of_input ? names.bias_ih : names.bias_hh, false, gate * shape.units,
                         bias / value_bytes, shape.units});
    }
  }
}

}  // namespace lamina::cudnn
