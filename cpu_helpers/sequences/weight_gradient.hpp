#pragma once

#include <vector>

#include "cpu_helpers/kernels.hpp"
#include "layers/contract/helper.hpp"

namespace lamina::cpu {

/// upstream^T * input, over a number of rows that is known only as it runs.
///
/// The upstream gradient has a block of columns for each gate, and so is the larger operand. The
/// product is therefore taken the other way round, which transposes only the input and the result,
/// once each. A task sums over all rows, so any split gives the same bits.
template <class T>
class WeightGradient {
 public:
  /// Both operands have the most rows that `run` may be given.
  WeightGradient(const Kernels<T>& kernels, Rows input, Rows upstream, int threads,
                 ScratchBytes& scratch_bytes);

  /// `gradient` is [upstream's columns, input's columns].
  void run(const T* input, const T* upstream, Index rows, T* gradient, Scratch scratch) const;

 private:
  void sum_block(const T* upstream, const Blocks& depths, Range inputs, Range outputs, T* sums,
                 Scratch scratch, int worker) const;

  const Kernels<T>& kernels_;
  Rows input_;
  Rows upstream_;
  int threads_;
  Index depth_;
  Blocks outputs_;  ///< by panel
  Blocks inputs_;
  std::vector<Index> input_rows_;
  std::vector<Index> depth_offsets_;
  std::vector<Index> sum_rows_;
  Slot<T> transposed_;  ///< [block of the depth][input][depth]
  WorkerSlot<T> panels_;
  WorkerSlot<T> sums_;
};

}  // namespace lamina::cpu
