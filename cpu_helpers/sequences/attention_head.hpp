#pragma once

#include <vector>

#include "cpu_helpers/kernels.hpp"
#include "layers/sequences/attention.hpp"

namespace lamina::cpu {

/// One head of one example. Each pointer is to the head's own channels at its first step. A product
/// may read, but not use, up to a vector past a row of queries, keys, values or upstream gradients.
template <class T>
struct HeadOperands {
  Index steps;
  /// The keys before the first query's own step, which a state holds.
  Index earlier_keys;
  const T* queries;
  /// With a row for each channel, `key_stride` apart.
  const T* transposed_keys;
  const T* values;
  Index value_stride;
};

/// Attention within a head, on the calling thread. It holds the scores of a few queries at a time,
/// and computes them again going back, so its memory grows with the steps and not their square.
template <class T>
class AttentionHead {
 public:
  /// Queries and keys lie in rows that are `row_stride` apart, as do all three gradients.
  /// The results, and their gradient, lie in rows of `result_stride`.
  AttentionHead(const HelperRequest& request, const Kernels<T>& kernels, Index row_stride,
                Index result_stride, Requirements& needs);

  [[nodiscard]] Index key_stride() const { return key_stride_; }
  /// Gives `count` rows of keys or values a row for each channel, as `transposed_keys` have.
  void transpose(const T* rows, Index count, T* to) const;

  /// It rounds the results.
  void forward(const HeadOperands<T>& head, T* results, Scratch scratch, int worker) const;
  /// `gradients` is that of the first query, and those of the keys and values lie as they do.
  void backward(const HeadOperands<T>& head, const T* upstream, T* gradients, Scratch scratch,
                int worker) const;

 private:
  /// Some queries against all the keys that the last of them sees.
  struct Block {
    Range queries;
    Rows scores;
    /// How many of those the first query sees.
    Index seen;
  };

  [[nodiscard]] Block block_of(const HeadOperands<T>& head, Range queries) const;
  /// scores = rows * transposed, for the block's queries.
  void find_scores(const Block& block, const T* rows, const std::vector<Index>& row_offsets,
                   const T* transposed, T* scores) const;
  /// Each query's row of `to` gets the keys' `rows`, weighted by its scores.
  void mix_keys(const Block& block, const T* scores, const T* rows, Index row_stride, T* to,
                const std::vector<Index>& to_offsets) const;
  /// Each key's row of `to` gains the queries' `rows`, weighted by its scores.
  void mix_queries(const Block& block, const T* scores, const T* rows, Index row_stride, T* to,
                   bool adds) const;
  void round(T* values, Rows rows) const;
  [[nodiscard]] bool has_finite_values(const HeadOperands<T>& head, Scratch scratch,
                                       int worker) const;

  const Kernels<T>& kernels_;
  attention::Heads heads_;
  Precision precision_;
  Index most_keys_;
  Index key_stride_;
  Index block_queries_;
  Index row_stride_;
  Index result_stride_;
  // The offsets of consecutive values, and of rows of each kind.
  std::vector<Index> ones_;
  std::vector<Index> rows_;
  std::vector<Index> result_rows_;
  std::vector<Index> score_rows_;
  WorkerSlot<T> forward_scores_;
  WorkerSlot<double> value_sums_;
  WorkerSlot<T> probabilities_;
  WorkerSlot<T> score_gradient_;
  WorkerSlot<T> transposed_values_;
};

}  // namespace lamina::cpu
