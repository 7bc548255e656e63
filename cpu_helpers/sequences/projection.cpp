#include "cpu_helpers/sequences/projection.hpp"

#include <algorithm>

namespace lamina::cpu {
namespace {

constexpr Index most_block_rows = 192;
constexpr Index least_block_rows = 48;
constexpr Index least_rows_in_a_bias_sum = 32;

}  // namespace

template <class T>
PackedWeight<T>::PackedWeight(const HelperRequest& request, const Kernels<T>& kernels,
                              std::string_view name, Use use, Requirements& needs)
    : kernels_(kernels),
      name_(name),
      use_(use),
      precision_(request.precision),
      threads_(request.threads),
      is_prepared_(use == Use::forward && request.only_predicts()) {
  const Shape& shape = request.layer->parameter(name).shape;
  const bool is_forward = use == Use::forward;
  const Index columns = shape[is_forward ? 0 : 1];
  depth_ = strided_offsets(shape[is_forward ? 1 : 0], 1);
  columns_ = Blocks(columns, kernels.panel_width(columns));
  std::size_t& scratch =
      (is_forward ? needs.forward_scratch_bytes : needs.backward_scratch_bytes).shared;
  if (is_forward || request.backward) {
    packed_ = Slot<T>(is_prepared_ ? needs.prepared_bytes : scratch,
                      columns_.count() * columns_.size() * depth());
  }
}

template <class T>
void PackedWeight<T>::prepare(Operands<T> step) const {
  pack(step, packed_.in(step.prepared()));
}

template <class T>
const T* PackedWeight<T>::panels(Operands<T> step) const {
  if (is_prepared_) return packed_.in(step.prepared());
  pack(step, packed_.in(step.scratch()));
  return packed_.in(step.scratch());
}

template <class T>
void PackedWeight<T>::pack(Operands<T> step, T* to) const {
  const T* weight = step.parameter(name_);
  const Index width = columns_.size();
  const Blocks depths = Blocks::up_to(depth(), depth_block, cache_line);
  run_tasks(threads_, columns_.count() * depths.count(), [&](Index task, int /*worker*/) {
    const Range columns = columns_[task / depths.count()];
    const Range rows = depths[task % depths.count()];
    T* block = to + columns.begin * depth() + rows.begin * width;
    if (columns.size() < width) std::fill_n(block, rows.size() * width, T{0});
    if (use_ == Use::forward) {
      kernels_.transpose(weight + columns.begin * depth() + rows.begin,
                         {columns.size(), rows.size(), depth()}, block, width);
    } else {
      kernels_.pack(weight + rows.begin * columns_.total() + columns.begin,
                    {rows.size(), columns.size(), columns_.total()}, width, block);
    }
    if (precision_ != Precision::full) {
      kernels_.round_to_half(precision_, block, rows.size() * width, block);
    }
  });
}

template <class T>
void PackedWeight<T>::multiply(const T* panels, Range columns, Product<T> product) const {
  product.a_depth = depth_;
  product.b = panels + columns.begin * depth();
  product.panel_width = product.b_step = columns_.size();
  product.panel_step = columns_.size() * depth();
  product.columns = columns.size();
  product.c += columns.begin;
  if (product.bias != nullptr) product.bias += columns.begin;
  kernels_.multiply(product);
}

template <class T>
Projection<T>::Projection(const HelperRequest& request, const Kernels<T>& kernels,
                          const ProjectionShape& shape, Requirements& needs)
    : kernels_(kernels),
      shape_(shape),
      precision_(request.precision),
      threads_(request.threads),
      forward_(request, kernels, shape.weight, PackedWeight<T>::Use::forward, needs),
      backward_(request, kernels, shape.weight, PackedWeight<T>::Use::input_gradient, needs),
      input_rows_(strided_offsets(most_block_rows, shape.input_stride)),
      output_rows_(strided_offsets(most_block_rows, shape.output_stride)) {
  if (!request.backward) return;
  bias_sums_ = Slot<double>(needs.backward_scratch_bytes, backward_.depth(), enough_tasks);
  if (!request.parameter_gradients) return;
  weight_gradient_.emplace(kernels, Rows{shape.most_rows, forward_.depth(), shape.input_stride},
                           Rows{shape.most_rows, backward_.depth(), shape.output_stride}, threads_,
                           needs.backward_scratch_bytes);
}

// No split here changes the order of a sum, so each may depend on the number of threads.
template <class T>
template <class Body>
void Projection<T>::for_blocks(const PackedWeight<T>& weight, Index rows, const Body& body) const {
  const Index wanted = 4 * Index{threads_};
  const Index fitting = kernels_.cache_bytes / 4 / Index{sizeof(T)} / weight.depth();
  const Blocks blocks = Blocks::up_to(
      rows,
      std::clamp(std::min(fitting, ceil_div(rows, wanted)), least_block_rows, most_block_rows),
      tile_rows);
  constexpr Index least_task_work = Index{1} << 16;
  const Index columns = weight.columns().total();
  const Index worthwhile = blocks.size() / tile_rows * weight.depth() * columns / least_task_work;
  const Blocks shares = Blocks::split(
      columns, std::min(ceil_div(wanted, blocks.count()), worthwhile), weight.columns().size());
  run_tasks(threads_, blocks.count() * shares.count(), [&](Index task, int /*worker*/) {
    body(blocks[task / shares.count()], shares[task % shares.count()]);
  });
}

template <class T>
void Projection<T>::forward(Operands<T> step, const T* input, Index rows,
                            const Finish<T>& finish) const {
  const T* panels = forward_.panels(step);
  const T* bias = step.parameter(shape_.bias);
  for_blocks(forward_, rows, [&](Range block, Range columns) {
    const Index start = block.begin * shape_.output_stride;
    forward_.multiply(panels, columns,
                      {.a = input + block.begin * shape_.input_stride,
                       .a_rows = std::span(input_rows_).first(block.size()),
                       .c = finish.sums + start,
                       .c_rows = output_rows_.data(),
                       .bias = bias,
                       .a_is_far = true});
    finish(start + columns.begin, {block.size(), columns.size(), shape_.output_stride});
  });
}

template <class T>
void Projection<T>::sum_and_round(Operands<T> step, T* upstream, Index rows) const {
  const Index columns = backward_.depth();
  const Blocks tasks = Blocks::split(rows, std::min(enough_tasks, rows / least_rows_in_a_bias_sum));
  run_tasks(threads_, tasks.count(), [&](Index task, int /*worker*/) {
    T* first = upstream + tasks[task].begin * shape_.output_stride;
    kernels_.column_sums(first, {tasks[task].size(), columns, shape_.output_stride},
                         bias_sums_.in(step.scratch(), task));
    for (Index r = 0; r < tasks[task].size() && precision_ != Precision::full; ++r) {
      T* row = first + r * shape_.output_stride;
      kernels_.round_to_half(precision_, row, columns, row);
    }
  });
  double* totals = bias_sums_.in(step.scratch());
  for (Index task = 1; task < tasks.count(); ++task) {
    const double* sums = bias_sums_.in(step.scratch(), task);
    for (Index c = 0; c < columns; ++c) totals[c] += sums[c];
  }
  std::copy_n(totals, columns, step.gradient(shape_.bias));
}

template <class T>
void Projection<T>::find_weight_gradient(Operands<T> step, const T* input, const T* upstream,
                                         Index rows) const {
  if (!weight_gradient_) return;
  weight_gradient_->run(input, upstream, rows, step.gradient(shape_.weight), step.scratch());
}

template <class T>
void Projection<T>::find_input_gradient(Operands<T> step, const T* upstream, Index rows, T* to,
                                        const Index* places, bool adds) const {
  const T* panels = backward_.panels(step);
  for_blocks(backward_, rows, [&](Range block, Range columns) {
    backward_.multiply(panels, columns,
                       {.a = upstream + block.begin * shape_.output_stride,
                        .a_rows = std::span(output_rows_).first(block.size()),
                        .c = places == nullptr ? to + block.begin * shape_.input_stride : to,
                        .c_rows = places == nullptr ? input_rows_.data() : places + block.begin,
                        .accumulate = adds,
                        .a_is_far = true});
  });
}

template class PackedWeight<float>;
template class PackedWeight<double>;
template class Projection<float>;
template class Projection<double>;

}  // namespace lamina::cpu
