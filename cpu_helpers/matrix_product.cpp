#include "cpu_helpers/matrix_product.hpp"

#include <algorithm>

#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {
namespace {

// A task's blocks of a, b and c must fit the second-level cache together. Each block must also be
// large enough to pay for copying the other operand.
constexpr Index least_task_rows = 96;
constexpr Index least_task_depth = 384;
constexpr Index most_task_rows = 2 * least_task_rows;
constexpr Index packed_block_bytes = Index{128} * 1024;

/// Large products are cut into more tasks, so that they keep more cores busy.
Index wanted_tasks(const MatrixShape& shape) {
  constexpr double task_work = 8e6;
  const double work =
      static_cast<double>(shape.rows * shape.columns) * static_cast<double>(shape.depth);
  return static_cast<Index>(std::clamp<double>(work / task_work, 8, enough_tasks));
}

/// A deep product with a small result has little else to split. In a weight gradient the depth is
/// the examples, so a core then reads only those that it wrote.
Blocks split_depth(const MatrixShape& shape) {
  const Index others = ceil_div(shape.rows, most_task_rows) * ceil_div(shape.columns, 128);
  const Index parts = std::min(enough_tasks / others, shape.depth / least_task_depth);
  return Blocks::split(shape.depth, parts / 2 * 2, 16);
}

Blocks split_columns(const MatrixShape& shape, Index depths, Index value_bytes, Index panel_width) {
  const Index fitting =
      packed_block_bytes / value_bytes / std::min<Index>(shape.depth, depth_block);
  const Index others = depths * ceil_div(shape.rows, most_task_rows);
  const Index shared =
      std::max(shape.columns / ceil_div(wanted_tasks(shape), others), 2 * cache_line / value_bytes);
  return Blocks::up_to(shape.columns, std::min(fitting, shared), panel_width);
}

Blocks split_rows(const MatrixShape& shape, Index other_tasks) {
  const Index shared = shape.rows / ceil_div(wanted_tasks(shape), other_tasks);
  return Blocks::up_to(shape.rows, std::clamp<Index>(shared, least_task_rows, most_task_rows), 2);
}

}  // namespace

template <class T>
MatrixProduct<T>::MatrixProduct(const Kernels<T>& kernels, const MatrixShape& shape, int threads,
                                std::size_t& scratch_bytes)
    : kernels_(kernels),
      shape_(shape),
      threads_(threads),
      panel_width_(kernels.panel_width(shape.columns)),
      depths_(split_depth(shape)),
      depth_step_(Blocks::up_to(depths_.size(), depth_block).size()),
      columns_(split_columns(shape, depths_.count(), sizeof(T), panel_width_)),
      rows_(split_rows(shape, depths_.count() * columns_.count())),
      a_row_step_(shape.a_transposed ? staggered<T>(depth_step_) : shape.depth),
      a_rows_(strided_offsets(rows_.size(), a_row_step_)),
      a_depth_(strided_offsets(depth_step_, 1)),
      c_rows_(strided_offsets(rows_.size(), shape.columns)),
      a_copies_(scratch_bytes, shape.a_transposed ? rows_.size() * a_row_step_ : 0, threads),
      panels_(scratch_bytes, depth_step_ * columns_.size(), threads),
      partials_(scratch_bytes, shape.rows * shape.columns, depths_.count() - 1) {}

template <class T>
const T* MatrixProduct<T>::block_of(const T* a, Range rows, Range depth, T* copy) const {
  if (!shape_.a_transposed) return a + rows.begin * shape_.depth + depth.begin;
  kernels_.transpose(a + depth.begin * shape_.rows + rows.begin,
                     {depth.size(), rows.size(), shape_.rows}, copy, a_row_step_);
  return copy;
}

template <class T>
void MatrixProduct<T>::pack(const T* b, Range depth, Range columns, T* panels) const {
  if (!shape_.b_transposed) {
    kernels_.pack(b + depth.begin * shape_.columns + columns.begin,
                  {depth.size(), columns.size(), shape_.columns}, panel_width_, panels);
    return;
  }
  for (Index column = columns.begin; column < columns.end; column += panel_width_) {
    const Index width = std::min(panel_width_, columns.end - column);
    T* panel = panels + (column - columns.begin) * depth.size();
    if (width < panel_width_) std::fill_n(panel, panel_width_ * depth.size(), T{0});
    kernels_.transpose(b + column * shape_.depth + depth.begin, {width, depth.size(), shape_.depth},
                       panel, panel_width_);
  }
}

template <class T>
std::array<Upcoming<T>, 2> MatrixProduct<T>::upcoming(const T* a, const T* b, Range rows,
                                                      Range columns, Range depth) const {
  std::array<Upcoming<T>, 2> blocks{};
  if (depth.size() == 0) return blocks;
  if (shape_.a_transposed) {
    blocks[0] = {a + depth.begin * shape_.rows + rows.begin, rows.size(), shape_.rows};
  }
  if (!shape_.b_transposed) {
    blocks[1] = {b + depth.begin * shape_.columns + columns.begin, columns.size(), shape_.columns};
  }
  return blocks;
}

template <class T>
void MatrixProduct<T>::run(const T* a, const T* b, T* c, void* scratch) const {
  const Index blocks = rows_.count() * columns_.count();
  run_tasks(threads_, depths_.count() * blocks, [&](Index task, int worker) {
    const Index part = task / blocks;
    const Range rows = rows_[task % blocks % rows_.count()];
    const Range columns = columns_[task % blocks / rows_.count()];
    T* result = part == 0 ? c : partials_.in(scratch, part - 1);
    T* panels = panels_.in(scratch, worker);
    const Range all = depths_[part];
    for (Index k = all.begin; k < all.end; k += depth_step_) {
      const Range depth{k, std::min(k + depth_step_, all.end)};
      pack(b, depth, columns, panels);
      kernels_.multiply({.a = block_of(a, rows, depth, a_copies_.in(scratch, worker)),
                         .a_rows = std::span(a_rows_).first(rows.size()),
                         .a_depth = std::span(a_depth_).first(depth.size()),
                         .b = panels,
                         .panel_width = panel_width_,
                         .columns = columns.size(),
                         .c = result + rows.begin * shape_.columns + columns.begin,
                         .c_rows = c_rows_.data(),
                         .accumulate = k != all.begin,
                         .upcoming = upcoming(a, b, rows, columns, {depth.end, all.end})});
    }
  });
  if (depths_.count() > 1) add_partials(c, scratch);
}

template <class T>
void MatrixProduct<T>::add_partials(T* c, void* scratch) const {
  RowTasks(shape_.rows, shape_.columns, threads_).run([&](const Chunk& chunk) {
    for (Index part = 1; part < depths_.count(); ++part) {
      kernels_.add(c + chunk.offset(), partials_.in(scratch, part - 1) + chunk.offset(),
                   chunk.size(), c + chunk.offset());
    }
  });
}

template class MatrixProduct<float>;
template class MatrixProduct<double>;

}  // namespace lamina::cpu
