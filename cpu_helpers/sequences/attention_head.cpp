#include "cpu_helpers/sequences/attention_head.hpp"

#include <algorithm>
#include <cmath>

namespace lamina::cpu {
namespace {

/// Fewer queries in a block skip more of what a causal mask hides, and more make deeper products
/// for the gradients of the keys and the values.
Index queries_in_a_block(const attention::Heads& heads) {
  constexpr Index long_sequence = 192;
  return std::min<Index>(heads.steps, heads.is_causal && heads.steps < long_sequence ? 32 : 60);
}

}  // namespace

template <class T>
AttentionHead<T>::AttentionHead(const HelperRequest& request, const Kernels<T>& kernels,
                                Index row_stride, Index result_stride, Requirements& needs)
    : kernels_(kernels),
      heads_(*request.layer),
      precision_(request.precision),
      most_keys_(std::max(heads_.steps, request.state_steps)),
      key_stride_(staggered<T>(most_keys_)),
      block_queries_(queries_in_a_block(heads_)),
      row_stride_(row_stride),
      result_stride_(result_stride),
      ones_(strided_offsets(std::max(most_keys_, heads_.size), 1)),
      rows_(strided_offsets(heads_.steps, row_stride)),
      result_rows_(strided_offsets(block_queries_, result_stride)),
      score_rows_(strided_offsets(block_queries_, key_stride_)),
      forward_scores_(needs.forward_scratch_bytes, block_queries_ * key_stride_),
      value_sums_(needs.forward_scratch_bytes, heads_.size) {
  if (!request.backward) return;
  ScratchBytes& bytes = needs.backward_scratch_bytes;
  probabilities_ = WorkerSlot<T>(bytes, block_queries_ * key_stride_);
  score_gradient_ = WorkerSlot<T>(bytes, block_queries_ * key_stride_);
  transposed_values_ = WorkerSlot<T>(bytes, heads_.size * key_stride_);
}

template <class T>
void AttentionHead<T>::transpose(const T* rows, Index count, T* to) const {
  kernels_.transpose(rows, {count, heads_.size, row_stride_}, to, key_stride_);
}

template <class T>
void AttentionHead<T>::forward(const HeadOperands<T>& head, T* results, Scratch scratch,
                               int worker) const {
  T* scores = forward_scores_.in(scratch, worker);
  // A block multiplies the values of later steps by 0, which would spread a NaN back in time.
  const bool is_exact =
      !heads_.is_causal || head.steps == 1 || has_finite_values(head, scratch, worker);
  const Blocks blocks(head.steps, is_exact ? block_queries_ : 1);
  for (Index i = 0; i < blocks.count(); ++i) {
    const Block block = block_of(head, blocks[i]);
    T* to = results + block.queries.begin * result_stride_;
    find_scores(block, head.queries + rows_[block.queries.begin], rows_, head.transposed_keys,
                scores);
    kernels_.attend(scores, block.scores, block.seen, static_cast<T>(heads_.score_scale()));
    round(scores, block.scores);
    mix_keys(block, scores, head.values, head.value_stride, to, result_rows_);
    round(to, {block.queries.size(), heads_.size, result_stride_});
  }
}

// The last block sees every key, so it goes first, and writes the gradients that the others add to.
template <class T>
void AttentionHead<T>::backward(const HeadOperands<T>& head, const T* upstream, T* gradients,
                                Scratch scratch, int worker) const {
  T* probabilities = probabilities_.in(scratch, worker);
  T* scores = score_gradient_.in(scratch, worker);
  T* values = transposed_values_.in(scratch, worker);
  const auto scale = static_cast<T>(heads_.score_scale());
  transpose(head.values, head.steps, values);
  const Blocks blocks(head.steps, block_queries_);
  for (Index i = blocks.count() - 1; i >= 0; --i) {
    const Block block = block_of(head, blocks[i]);
    const T* queries = head.queries + rows_[block.queries.begin];
    const T* results = upstream + block.queries.begin * result_stride_;
    find_scores(block, queries, rows_, head.transposed_keys, probabilities);
    kernels_.attend(probabilities, block.scores, block.seen, scale);
    find_scores(block, results, result_rows_, values, scores);
    kernels_.attend_backward(probabilities, block.scores, block.seen, scale, scores);
    round(probabilities, block.scores);
    round(scores, block.scores);

    const bool adds = i + 1 < blocks.count();
    mix_keys(block, scores, head.queries + heads_.channels, row_stride_,
             gradients + rows_[block.queries.begin], rows_);
    mix_queries(block, scores, queries, row_stride_, gradients + heads_.channels, adds);
    mix_queries(block, probabilities, results, result_stride_, gradients + 2 * heads_.channels,
                adds);
  }
}

template <class T>
typename AttentionHead<T>::Block AttentionHead<T>::block_of(const HeadOperands<T>& head,
                                                            Range queries) const {
  const Index keys = head.earlier_keys + (heads_.is_causal ? queries.end : head.steps);
  return {queries,
          {queries.size(), keys, key_stride_},
          heads_.is_causal ? head.earlier_keys + queries.begin + 1 : keys};
}

template <class T>
void AttentionHead<T>::find_scores(const Block& block, const T* rows,
                                   const std::vector<Index>& row_offsets, const T* transposed,
                                   T* scores) const {
  const Index width = kernels_.panel_width(block.scores.columns);
  kernels_.multiply({.a = rows,
                     .a_rows = std::span(row_offsets).first(block.queries.size()),
                     .a_depth = std::span(ones_).first(heads_.size),
                     .b = transposed,
                     .panel_width = width,
                     .columns = block.scores.columns,
                     .c = scores,
                     .c_rows = score_rows_.data(),
                     .b_step = key_stride_,
                     .panel_step = width});
}

template <class T>
void AttentionHead<T>::mix_keys(const Block& block, const T* scores, const T* rows,
                                Index row_stride, T* to,
                                const std::vector<Index>& to_offsets) const {
  const Index width = kernels_.panel_width(heads_.size);
  kernels_.multiply({.a = scores,
                     .a_rows = std::span(score_rows_).first(block.queries.size()),
                     .a_depth = std::span(ones_).first(block.scores.columns),
                     .b = rows,
                     .panel_width = width,
                     .columns = heads_.size,
                     .c = to,
                     .c_rows = to_offsets.data(),
                     .b_step = row_stride,
                     .panel_step = width});
}

template <class T>
void AttentionHead<T>::mix_queries(const Block& block, const T* scores, const T* rows,
                                   Index row_stride, T* to, bool adds) const {
  const Index width = kernels_.panel_width(heads_.size);
  kernels_.multiply({.a = scores,
                     .a_rows = std::span(ones_).first(block.scores.columns),
                     .a_depth = std::span(score_rows_).first(block.queries.size()),
                     .b = rows,
                     .panel_width = width,
                     .columns = heads_.size,
                     .c = to,
                     .c_rows = rows_.data(),
                     .accumulate = adds,
                     .b_step = row_stride,
                     .panel_step = width});
}

template <class T>
void AttentionHead<T>::round(T* values, Rows rows) const {
  for (Index r = 0; r < rows.count && precision_ != Precision::full; ++r) {
    kernels_.round_to_half(precision_, values + r * rows.stride, rows.columns,
                           values + r * rows.stride);
  }
}

template <class T>
bool AttentionHead<T>::has_finite_values(const HeadOperands<T>& head, Scratch scratch,
                                         int worker) const {
  const std::span sums(value_sums_.in(scratch, worker), heads_.size);
  kernels_.column_sums(head.values + head.earlier_keys * head.value_stride,
                       {head.steps, heads_.size, head.value_stride}, sums.data());
  return std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); });
}

template class AttentionHead<float>;
template class AttentionHead<double>;

}  // namespace lamina::cpu
