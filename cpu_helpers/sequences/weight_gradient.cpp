#include "cpu_helpers/sequences/weight_gradient.hpp"

#include <algorithm>

#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {
namespace {

/// Each block of the inputs packs the panels again, so there are no more than the threads need.
Blocks split_inputs(Index inputs, Index panels, int threads) {
  constexpr Index least = 4 * tile_rows;
  constexpr Index most = 512;
  const Index parts = ceil_div(threads == 1 ? 1 : 4 * Index{threads}, panels);
  return Blocks::up_to(inputs, std::clamp(ceil_div(inputs, parts), least, most), tile_rows);
}

}  // namespace

template <class T>
WeightGradient<T>::WeightGradient(const Kernels<T>& kernels, Rows input, Rows upstream, int threads,
                                  ScratchBytes& scratch_bytes)
    : kernels_(kernels),
      input_(input),
      upstream_(upstream),
      threads_(threads),
      depth_(std::min(input.count, depth_block)),
      outputs_(upstream.columns, kernels.panel_width(upstream.columns)),
      inputs_(split_inputs(input.columns, outputs_.count(), threads)),
      input_rows_(strided_offsets(input.columns, staggered<T>(depth_))),
      depth_offsets_(strided_offsets(depth_, 1)),
      sum_rows_(strided_offsets(inputs_.size(), outputs_.size())),
      transposed_(scratch_bytes, input.columns * staggered<T>(depth_),
                  ceil_div(input.count, depth_)),
      panels_(scratch_bytes, depth_ * outputs_.size()),
      sums_(scratch_bytes, inputs_.size() * outputs_.size()) {}

template <class T>
void WeightGradient<T>::run(const T* input, const T* upstream, Index rows, T* gradient,
                            Scratch scratch) const {
  const Blocks depths(rows, depth_);
  run_tasks(threads_, depths.count(), [&](Index block, int /*worker*/) {
    kernels_.transpose(input + depths[block].begin * input_.stride,
                       {depths[block].size(), input_.columns, input_.stride},
                       transposed_.in(scratch, block), staggered<T>(depth_));
  });
  run_tasks(threads_, outputs_.count() * inputs_.count(), [&](Index task, int worker) {
    const Range inputs = inputs_[task % inputs_.count()];
    const Range outputs = outputs_[task / inputs_.count()];
    T* sums = sums_.in(scratch, worker);
    sum_block(upstream, depths, inputs, outputs, sums, scratch, worker);
    kernels_.transpose(sums, {inputs.size(), outputs.size(), outputs_.size()},
                       gradient + outputs.begin * input_.columns + inputs.begin, input_.columns);
  });
}

template <class T>
void WeightGradient<T>::sum_block(const T* upstream, const Blocks& depths, Range inputs,
                                  Range outputs, T* sums, Scratch scratch, int worker) const {
  T* panel = panels_.in(scratch, worker);
  for (Index block = 0; block < depths.count(); ++block) {
    const Range depth = depths[block];
    const T* source = upstream + depth.begin * upstream_.stride + outputs.begin;
    kernels_.pack(source, {depth.size(), outputs.size(), upstream_.stride}, outputs_.size(), panel);
    Upcoming next;
    if (block + 1 < depths.count()) {
      next.add(source + depth.size() * upstream_.stride,
               {depths[block + 1].size(), outputs.size(), upstream_.stride});
    }
    kernels_.multiply({.a = transposed_.in(scratch, block),
                       .a_rows = std::span(input_rows_).subspan(inputs.begin, inputs.size()),
                       .a_depth = std::span(depth_offsets_).first(depth.size()),
                       .b = panel,
                       .panel_width = outputs_.size(),
                       .columns = outputs.size(),
                       .c = sums,
                       .c_rows = sum_rows_.data(),
                       .accumulate = block > 0,
                       .a_is_far = true,
                       .upcoming = next.over(inputs.size() * outputs.size() * depth.size())});
  }
}

template class WeightGradient<float>;
template class WeightGradient<double>;

}  // namespace lamina::cpu
