#pragma once

#include <algorithm>
#include <cstddef>

#include "cpu_helpers/layers/fusion.hpp"
#include "cpu_helpers/rounding.hpp"
#include "cpu_helpers/tasks.hpp"
#include "layers/contract/helper.hpp"

namespace lamina::cpu {

/// One sum per column over a pass of RowTasks. A kernel sums each chunk in T, and chunks add up in
/// double, so float32 keeps its precision over millions of rows.
template <class T>
class ColumnTotals {
 public:
  ColumnTotals(const RowTasks& tasks, ScratchBytes& scratch_bytes)
      : ColumnTotals(tasks, tasks.columns(), scratch_bytes) {}
  /// For a pass that sums something other than its own columns.
  ColumnTotals(const RowTasks& tasks, Index columns, ScratchBytes& scratch_bytes)
      : tasks_(tasks.count() / tasks.examples()),
        columns_(columns),
        chunk_sums_(scratch_bytes, columns_),
        task_sums_(scratch_bytes, columns_, tasks.count()) {}

  /// Where a kernel puts a chunk's sums.
  [[nodiscard]] T* chunk_sums(const Chunk& chunk, Scratch scratch) const {
    return chunk_sums_.in(scratch, chunk.worker);
  }

  /// Adds `term(column)` to the sums of the chunk's task.
  template <class Term>
  void add(const Chunk& chunk, Scratch scratch, const Term& term) const {
    double* sums = task_sums_.in(scratch, chunk.task);
    if (chunk.starts_task) std::fill_n(sums, columns_, 0.0);
    for (Index c = 0; c < columns_; ++c) sums[c] += term(c);
  }
  /// Adds `chunk_sums` as they are.
  void add(const Chunk& chunk, Scratch scratch) const {
    add(chunk, scratch, [sums = chunk_sums(chunk, scratch)](Index c) { return sums[c]; });
  }

  /// Adds the chunk's rows of `matrix`. T is double, whatever the matrix holds: a bias's gradient
  /// is a sum of terms that may nearly cancel, and float32 would lose what is left.
  template <class Value>
  void add_rows(const Kernels<Value>& kernels, const Value* matrix, const Chunk& chunk,
                Scratch scratch) const {
    kernels.column_sums(matrix + chunk.offset(), chunk.rows, chunk_sums(chunk, scratch));
    add(chunk, scratch);
  }

  /// Call it once after the pass or, if its tasks go by example, once for each.
  [[nodiscard]] double* finish(Scratch scratch, Index example = 0) const {
    double* totals = task_sums_.in(scratch, example * tasks_);
    for (Index task = 1; task < tasks_; ++task) {
      const double* sums = task_sums_.in(scratch, example * tasks_ + task);
      for (Index c = 0; c < columns_; ++c) totals[c] += sums[c];
    }
    return totals;
  }

 private:
  Index tasks_;  ///< of one example
  Index columns_;
  WorkerSlot<T> chunk_sums_;
  Slot<double> task_sums_;
};

/// The backward pass of a bias and an epilogue, in one trip through the gradient.
template <class T>
class BiasBackward {
 public:
  BiasBackward(const Kernels<T>& kernels, const Epilogue<T>& epilogue, const Rounding<T>& rounding,
               ScratchBytes& scratch_bytes)
      : kernels_(kernels),
        epilogue_(epilogue),
        rounding_(rounding),
        totals_(epilogue.pixels(), scratch_bytes) {}

  /// Turns the output's gradient into that of the sums, and writes the bias's if there is one. The
  /// former is then rounded for the products that follow.
  void run(Operands<T> step) const {
    T* bias_gradient = step.gradient(bias_name);
    if (epilogue_.is_empty() && bias_gradient == nullptr && !rounding_.is_active()) return;
    epilogue_.pixels().run([&](const Chunk& chunk) {
      epilogue_.backward(step, chunk);
      if (bias_gradient != nullptr) {
        totals_.add_rows(kernels_, step.output_gradient(), chunk, step.scratch());
      }
      rounding_.in_place(step.output_gradient(), chunk);
    });
    if (bias_gradient != nullptr) {
      std::copy_n(totals_.finish(step.scratch()), epilogue_.pixels().columns(), bias_gradient);
    }
  }

 private:
  const Kernels<T>& kernels_;
  const Epilogue<T>& epilogue_;
  Rounding<T> rounding_;
  ColumnTotals<double> totals_;
};

}  // namespace lamina::cpu
