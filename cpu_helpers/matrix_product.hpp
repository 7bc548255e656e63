#pragma once

#include <cstddef>
#include <vector>

#include "cpu_helpers/kernels.hpp"
#include "layers/helper.hpp"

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

/// A threaded matrix product. It reads a where it lies and packs only b, a block at a time. A value
/// of c does not depend on how many columns there are.
template <class T>
class MatrixProduct {
 public:
  /// Adds what it needs to `scratch_bytes`.
  MatrixProduct(const Kernels<T>& kernels, const MatrixShape& shape, int threads,
                std::size_t& scratch_bytes);

  void run(const T* a, const T* b, T* c, void* scratch) const;

 private:
  void pack(const T* b, Range depth, Range columns, T* panels) const;
  void add_partials(T* c, void* scratch) const;

  const Kernels<T>& kernels_;
  MatrixShape shape_;
  int threads_;
  Index panel_width_;
  Blocks depths_;
  Blocks columns_;
  Blocks rows_;
  std::vector<Index> a_rows_;
  std::vector<Index> a_depth_;
  std::vector<Index> c_rows_;
  Slot<T> panels_;
  Slot<T> partials_;  ///< a copy of c for each part of the depth but the first
};

}  // namespace lamina::cpu
