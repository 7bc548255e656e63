#pragma once

// How the helpers share work out. Every split of a sum follows from the problem's shape and never
// from the number of threads, and partial sums are added in task order, so any thread count gives
// one result.

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/threads.hpp"
#include "cpu_helpers/kernels.hpp"
#include "layers/contract/lengths.hpp"

namespace lamina::cpu {

/// Work is cut into at least this many tasks where that costs little.
constexpr Index enough_tasks = 32;

template <class Body>
void run_tasks(int threads, Index tasks, const Body& body) {
  parallel_for(threads, tasks, Denormals::flush, body);
}

/// Some rows of a matrix, few enough to stay in the first-level cache between kernels.
struct Chunk {
  Index task;
  int worker;
  bool starts_task;
  Index first_row;
  Rows rows;

  [[nodiscard]] Index offset() const { return first_row * rows.stride; }
  [[nodiscard]] Index size() const { return rows.count * rows.columns; }
};

/// Calls `visit` with parts of a chunk. A gradient's sum may nearly cancel, and a longer run of
/// like terms rounds the same way each time in float32, and would lose what is left.
template <class Visit>
void in_short_sums(const Chunk& chunk, const Visit& visit) {
  constexpr Index most_rows = 32;
  Chunk part = chunk;
  for (Index row = 0; row < chunk.rows.count; row += most_rows) {
    part.first_row = chunk.first_row + row;
    part.rows.count = std::min(most_rows, chunk.rows.count - row);
    visit(part);
    part.starts_task = false;
  }
}

/// Calls `visit` with the part of a chunk in each example, without its padding. A part may be
/// empty.
template <class Visit>
void for_real_rows(const Chunk& chunk, const Lengths& lengths, const Visit& visit) {
  if (lengths.are_full()) return visit(chunk);
  const Index end = chunk.first_row + chunk.rows.count;
  Chunk part = chunk;
  for (Index n = chunk.first_row / lengths.steps; n * lengths.steps < end; ++n) {
    part.first_row = std::max(chunk.first_row, n * lengths.steps);
    part.rows.count =
        std::max<Index>(std::min(end, n * lengths.steps + lengths[n]) - part.first_row, 0);
    visit(part);
    part.starts_task = false;
  }
}

/// Shares out a pass over a row-major matrix.
class RowTasks {
 public:
  /// A pass that keeps sums for each task raises `least_rows`, so that adding them up costs little.
  RowTasks(Index rows, Index columns, int threads, Index least_rows = 1)
      : RowTasks(1, rows, columns, threads, most_tasks(rows, least_rows)) {}

  /// No task crosses from one example to the next, and each is split alike in any batch.
  [[nodiscard]] static RowTasks by_example(Index batch, const Shape& example, int threads) {
    const Index rows = pixels_of(example);
    return {batch, rows, example[0], threads,
            std::min(rows / (4 * least_chunk_rows), enough_tasks / 2)};
  }

  [[nodiscard]] RowTasks in_chunks_of(Index rows) const {
    RowTasks result = *this;
    result.chunk_rows_ = std::min(rows, tasks_.size());
    return result;
  }

  [[nodiscard]] Index count() const { return examples_ * tasks_.count(); }
  [[nodiscard]] Index rows() const { return examples_ * tasks_.total(); }
  /// Unless they go by example, there is one.
  [[nodiscard]] Index examples() const { return examples_; }
  [[nodiscard]] Index example_of(const Chunk& chunk) const { return chunk.task / tasks_.count(); }
  [[nodiscard]] Index columns() const { return columns_; }
  [[nodiscard]] Index chunk_rows() const { return chunk_rows_; }
  [[nodiscard]] int threads() const { return threads_; }

  /// Calls `body(chunk)`. The chunks of one task come in order, on one thread.
  template <class Body>
  void run(const Body& body) const {
    run_tasks(threads_, count(), [&](Index task, int worker) {
      const Index start = task / tasks_.count() * tasks_.total();
      const Range own = tasks_[task % tasks_.count()];
      const Range rows{start + own.begin, start + own.end};
      for (Index row = rows.begin; row < rows.end; row += chunk_rows_) {
        body(Chunk{task, worker, row == rows.begin, row,
                   Rows{std::min(chunk_rows_, rows.end - row), columns_}});
      }
    });
  }

 private:
  RowTasks(Index examples, Index rows, Index columns, int threads, Index most_tasks)
      : examples_(examples),
        tasks_(Blocks::split(rows, std::min(rows * columns / least_task_values, most_tasks))),
        chunk_rows_(std::min(std::max(chunk_values / columns, least_chunk_rows), tasks_.size())),
        columns_(columns),
        threads_(threads) {}

  /// Past what keeps 16 cores busy, a task's sums should cost less still.
  static Index most_tasks(Index rows, Index least_rows) {
    const Index most = std::min(rows / least_rows, 2 * enough_tasks);
    if (least_rows == 1) return most;
    return std::max(std::min(most, enough_tasks / 2), std::min(most, rows / least_rows / 64 * 16));
  }

  static constexpr Index least_task_values = 8192;  // less is not worth waking a thread for
  static constexpr Index chunk_values = 2048;
  static constexpr Index least_chunk_rows = 32;  // pays for the work done once per column

  Index examples_;
  Blocks tasks_;  ///< of one example
  Index chunk_rows_;
  Index columns_;
  int threads_;
};

/// Calls `body(image, row, worker)` for each row of a batch. Each stands for about `row_values`.
template <class Body>
void for_image_rows(Index batch, Index height, Index row_values, int threads, const Body& body) {
  RowTasks(batch * height, row_values, threads).run([&](const Chunk& chunk) {
    for (Index i = chunk.first_row; i < chunk.first_row + chunk.rows.count; ++i) {
      body(i / height, i % height, chunk.worker);
    }
  });
}

}  // namespace lamina::cpu
