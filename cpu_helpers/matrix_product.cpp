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
                                ScratchBytes& scratch_bytes)
    : kernels_(kernels),
      shape_(shape),
      threads_(threads),
      panel_width_(kernels.panel_width(shape.columns)),
      depths_(split_depth(shape)),
      depth_step_(Blocks::up_to(depths_.size(), depth_block).size()),
      columns_(split_columns(shape, depths_.count(), sizeof(T), panel_width_)),
      rows_(split_rows(shape, depths_.count() * columns_.count())),
      a_rows_(offsets_of_rows()),
      a_depth_(strided_offsets(depth_step_, shape.a_transposed ? line_values<T> : 1)),
      c_rows_(strided_offsets(rows_.size(), shape.columns)),
      a_copies_(scratch_bytes, shape.a_transposed
                                   ? round_up(rows_.size(), line_values<T>) * (depth_step_ + 1)
                                   : 0),
      panels_(scratch_bytes, depth_step_ * columns_.size()),
      partials_(scratch_bytes, shape.rows * shape.columns, depths_.count() - 1) {}

template <class T>
std::vector<Index> MatrixProduct<T>::offsets_of_rows() const {
  if (!shape_.a_transposed) return strided_offsets(rows_.size(), shape_.depth);
  constexpr Index line = line_values<T>;
  std::vector<Index> offsets(rows_.size());
  for (Index i = 0; i < rows_.size(); ++i)
    offsets[i] = i / line * line * (depth_step_ | 1) + i % line;
  return offsets;
}

template <class T>
const T* MatrixProduct<T>::block_of(const T* a, Range rows, Range depth, T* copy) const {
  if (!shape_.a_transposed) return a + rows.begin * shape_.depth + depth.begin;
  kernels_.pack_apart(a + depth.begin * shape_.rows + rows.begin,
                      {depth.size(), rows.size(), shape_.rows}, line_values<T>, copy,
                      line_values<T> * (depth_step_ | 1));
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
typename MatrixProduct<T>::Part MatrixProduct<T>::part_of(Index task) const {
  const Index block = task / rows_.count();
  return {rows_[task % rows_.count()], columns_[block % columns_.count()],
          depths_[block / columns_.count()]};
}

template <class T>
typename MatrixProduct<T>::Part MatrixProduct<T>::start_of(Part part) const {
  part.depth.end = std::min(part.depth.begin + depth_step_, part.depth.end);
  return part;
}

template <class T>
void MatrixProduct<T>::add_upcoming(const T* a, const T* b, const Part& part,
                                    Upcoming& upcoming) const {
  const auto add = [&](const T* matrix, Range down, Range across, Index stride) {
    upcoming.add(matrix + down.begin * stride + across.begin, {down.size(), across.size(), stride});
  };
  const auto [rows, columns, depth] = part;
  shape_.a_transposed ? add(a, depth, rows, shape_.rows) : add(a, rows, depth, shape_.depth);
  shape_.b_transposed ? add(b, columns, depth, shape_.depth)
                      : add(b, depth, columns, shape_.columns);
}

template <class T>
void MatrixProduct<T>::run(const T* a, const T* b, T* c, Scratch scratch) const {
  const Index blocks = rows_.count() * columns_.count();
  const Index tasks = depths_.count() * blocks;
  run_tasks(threads_, tasks, [&](Index task, int worker) {
    T* result = task < blocks ? c : partials_.in(scratch, task / blocks - 1);
    T* panels = panels_.in(scratch, worker);
    bool accumulates = false;
    for (Part rest = part_of(task); rest.depth.size() > 0; accumulates = true) {
      const auto [rows, columns, depth] = start_of(rest);
      rest.depth.begin = depth.end;
      Upcoming next;
      if (rest.depth.size() > 0 || task + 1 < tasks) {
        add_upcoming(a, b, start_of(rest.depth.size() > 0 ? rest : part_of(task + 1)), next);
      }
      pack(b, depth, columns, panels);
      kernels_.multiply({.a = block_of(a, rows, depth, a_copies_.in(scratch, worker)),
                         .a_rows = std::span(a_rows_).first(rows.size()),
                         .a_depth = std::span(a_depth_).first(depth.size()),
                         .b = panels,
                         .panel_width = panel_width_,
                         .columns = columns.size(),
                         .c = result + rows.begin * shape_.columns + columns.begin,
                         .c_rows = c_rows_.data(),
                         .accumulate = accumulates,
                         .upcoming = next.over(rows.size() * columns.size() * depth.size())});
    }
  });
  if (depths_.count() > 1) add_partials(c, scratch);
}

template <class T>
void MatrixProduct<T>::add_partials(T* c, Scratch scratch) const {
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
