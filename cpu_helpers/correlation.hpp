#pragma once

#include <cstddef>

#include "cpu_helpers/bands.hpp"
#include "layers/helper.hpp"

namespace lamina::cpu {

/// Runs a sweep as a product of [outputs, depth] by [depth, destination channels].
template <class T>
class Correlation {
 public:
  /// Adds what it needs to `scratch_bytes`. An activation needs a destination with no gaps.
  Correlation(const Kernels<T>& kernels, const Sweep& sweep, Activation activation, int threads,
              std::size_t& scratch_bytes);

  /// `bias` may be null.
  void run(const T* source, const T* weights, const T* bias, T* destination, void* scratch) const;

 private:
  void pack_weights(const T* weights, T* panels) const;

  const Kernels<T>& kernels_;
  Bands<T> bands_;
  Activation activation_;
  int threads_;
  Index weight_stride_;
  Blocks panels_;
  Blocks groups_;  ///< of destination channels, for when bands alone are too few tasks
  Slot<T> packed_weights_;
  Slot<T> buffers_;
};

}  // namespace lamina::cpu
