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

/// A threaded matrix product. It packs b a block at a time. A transposed a is packed too, in panels
/// of one cache line, since the kernel reads it through tables and so needs no transposing.
template <class T>
class MatrixProduct {
 public:
  /// Adds what it needs to `scratch_bytes`.
  MatrixProduct(const Kernels<T>& kernels, const MatrixShape& shape, int threads,
                ScratchBytes& scratch_bytes);

  void run(const T* a, const T* b, T* c, Scratch scratch) const;

 private:
  /// What one call of the kernel covers.
  struct Part {
    Range rows;
    Range columns;
    Range depth;
  };

  /// With all the depth of the task.
  [[nodiscard]] Part part_of(Index task) const;
  /// The first step of that depth.
  [[nodiscard]] Part start_of(Part part) const;
  [[nodiscard]] std::vector<Index> offsets_of_rows() const;
  [[nodiscard]] const T* block_of(const T* a, Range rows, Range depth, T* copy) const;
  void pack(const T* b, Range depth, Range columns, T* panels) const;
  void add_upcoming(const T* a, const T* b, const Part& part, Upcoming& upcoming) const;
  void add_partials(T* c, Scratch scratch) const;

  const Kernels<T>& kernels_;
  MatrixShape shape_;
  int threads_;
  Index panel_width_;
  Blocks depths_;
  Index depth_step_;
  Blocks columns_;
  Blocks rows_;
  std::vector<Index> a_rows_;
  std::vector<Index> a_depth_;
  std::vector<Index> c_rows_;
  WorkerSlot<T> a_copies_;
  WorkerSlot<T> panels_;
  Slot<T> partials_;  ///< a copy of c for each part of the depth but the first
};

}  // namespace lamina::cpu
