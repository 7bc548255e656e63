#pragma once

// Which steps of a batch of sequences are real, and the zeros that follow them.

#include "cudnn_helpers/kernels/grid.hpp"
#include "layers/contract/lengths.hpp"

namespace lamina::cudnn {

/// Lengths, as a kernel reads them.
struct GpuLengths {
  /// Null if no example is padded.
  GpuPointer<const Index> of_input{};
  StepMap map{};
  /// The pixels of an example, with its padding.
  Position steps = 0;

  [[nodiscard]] LAMINA_HOST_DEVICE bool are_full() const { return of_input.is_null(); }
  [[nodiscard]] LAMINA_HOST_DEVICE Position operator[](Position example) const {
    return are_full() ? steps : static_cast<Position>(map(of_input[example]));
  }
  /// `pixel` counts through the whole batch.
  [[nodiscard]] LAMINA_HOST_DEVICE bool is_real(Position pixel) const {
    return are_full() || pixel % steps < (*this)[pixel / steps];
  }
};

/// One index for each value.
template <class T>
struct ClearPadding {
  Grid grid;
  GpuLengths lengths;
  Target values;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    if (!lengths.is_real(grid.pixel_of(i))) store_one(values, grid.storage, i, T{0});
  }
};

}  // namespace lamina::cudnn
