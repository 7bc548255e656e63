#pragma once

#include <cstddef>
#include <vector>

#include "cpu_helpers/kernels.hpp"
#include "layers/contract/helper.hpp"

namespace lamina::cpu {

/// c = a * b, where c is row-major [rows, columns].
struct MatrixShape {
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  /// Whether a is stored as [depth, rows], and whether b is stored as [columns, depth].
  bool a_transposed = false;
  bool b_transposed = false;
};

/// A threaded matrix product. It packs b a block at a time, and copies a only to transpose it.
template <class T>
class MatrixProduct {
 public:
  /// Adds what it needs to `scratch_bytes`.
  MatrixProduct(const Kernels<T>& kernels, const MatrixShape& shape, int threads,
                std::size_t& scratch_bytes);

  void run(const T* a, const T* b, T* c, void* scratch) const;

 private:
  [[nodiscard]] const T* block_of(const T* a, Range rows, Range depth, T* copy) const;
  void pack(const T* b, Range depth, Range columns, T* panels) const;
  /// The blocks that will be copied for the start of `depth`.
  [[nodiscard]] std::array<Upcoming<T>, 2> upcoming(const T* a, const T* b, Range rows,
                                                    Range columns, Range depth) const;
  void add_partials(T* c, void* scratch) const;

  const Kernels<T>& kernels_;
  MatrixShape shape_;
  int threads_;
  Index panel_width_;
  Blocks depths_;
  Index depth_step_;
  Blocks columns_;
  Blocks rows_;
  Index a_row_step_;
  std::vector<Index> a_rows_;
  std::vector<Index> a_depth_;
  std::vector<Index> c_rows_;
  Slot<T> a_copies_;
  Slot<T> panels_;
  Slot<T> partials_;  ///< a copy of c for each part of the depth but the first
};

}  // namespace lamina::cpu
