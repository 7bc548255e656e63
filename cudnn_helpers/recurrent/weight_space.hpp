#pragma once

#include <string_view>
#include <vector>

#include "cudnn_helpers/recurrent/descriptors.hpp"
#include "cudnn_helpers/runtime/gpu.hpp"

namespace lamina::cudnn {

/// cuDNN takes all of a recurrent layer's parameters in one buffer, in an order of its own choice.
struct WeightSpace {
  /// Values that are neighbours both there and in one of the layer's parameters.
  struct Piece {
    std::string_view parameter;
    bool is_matrix;
    // These count values.
    Index in_parameter;
    Index in_space;
    Index size;
  };

  WeightSpace(const Gpu& gpu, cudnnRNNDescriptor_t rnn, const Recurrence& shape, DType dtype);

  std::size_t bytes = 0;
  std::vector<Piece> pieces;
};

}  // namespace lamina::cudnn
