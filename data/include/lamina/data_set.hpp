#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include <lamina/tensor.hpp>

namespace lamina {

/// Examples along the first axis: a whole set of them, or one batch.
struct DataSet {
  /// [N, C, H, W], [N, features], sequences of [N, C, T], or [N, T] ids for an embedding. Other
  /// uint8 values than ids are pixels, and are scaled to [0, 1] when used.
  Tensor features{};
  /// Class ids of [N], or targets of [N, n_out]. A `loss` layer after images takes an id for each
  /// pixel, [N, H, W], in which -1 means unlabelled, or targets of [N, C, H, W]. After sequences
  /// those are [N, T] and [N, C, T].
  Tensor labels{};
  /// Unless it is empty, a factor for each example's loss: [N]. The score is still divided by N.
  Tensor weights{};
  /// Unless it is empty, the number of real steps in each sequence: [N]. What the features and the
  /// labels hold past them never matters.
  Tensor lengths{};

  /// N. Throws InputError if the tensors disagree on it.
  [[nodiscard]] Index size() const;
};

/// Lets `auto& [features, labels] = data;` leave the others out.
template <std::size_t Part, class Data>
  requires std::is_same_v<std::remove_cvref_t<Data>, DataSet>
[[nodiscard]] auto&& get(Data&& data) {
  return Part == 0 ? std::forward<Data>(data).features : std::forward<Data>(data).labels;
}

/// A source of batches. Implement it to train on data of your own.
class DataSetIterator {
 public:
  virtual ~DataSetIterator() = default;

  /// Starts a pass over the data. An order that depends on `epoch` alone makes runs repeatable.
  virtual void reset(Index epoch) = 0;
  /// Fills `batch`, or returns false at the end of the pass. The same `batch` comes back each time,
  /// so `Tensor::resize` can reuse its memory.
  virtual bool next(DataSet& batch) = 0;
  /// Passes over some batches, as a resumed run does. By default it reads them.
  virtual void skip(Index batches) {
    for (DataSet unused; batches > 0 && next(unused);) --batches;
  }
};

/// Which part of each batch one of several ranks takes. The parts follow each other in the order of
/// the ranks, and some are empty if the batch is smaller than their number.
struct Share {
  Index rank = 0;
  Index ranks = 1;
};

struct BatchOptions {
  Index batch_size = 32;
  bool shuffle = true;
  std::uint64_t seed = 0;
  Share share{};
};

namespace detail {

/// Deals the rows of some tensors out as batches.
class BatchOrder {
 public:
  BatchOrder(Index examples, const BatchOptions& options);

  void reset(Index epoch);
  bool next(TensorView features, TensorView labels, TensorView weights, TensorView lengths,
            DataSet& batch);

 private:
  BatchOptions options_;
  std::vector<Index> rows_;
  Index position_ = 0;
};

}  // namespace detail

/// Batches of a DataSet that it owns. The last batch of a pass may be shorter.
class InMemoryIterator final : public DataSetIterator {
 public:
  explicit InMemoryIterator(DataSet data, const BatchOptions& options = {});

  void reset(Index epoch) override;
  bool next(DataSet& batch) override;

  [[nodiscard]] const DataSet& data() const { return data_; }

 private:
  DataSet data_;
  detail::BatchOrder order_;
};

/// The same batches from the caller's own buffers, which it does not copy. They must outlive it.
class ViewIterator final : public DataSetIterator {
 public:
  ViewIterator(TensorView features, TensorView labels, const BatchOptions& options = {},
               const std::optional<TensorView>& weights = {},
               const std::optional<TensorView>& lengths = {});

  void reset(Index epoch) override;
  bool next(DataSet& batch) override;

 private:
  TensorView features_;
  TensorView labels_;
  TensorView weights_;
  TensorView lengths_;
  detail::BatchOrder order_;
};

}  // namespace lamina

template <>
struct std::tuple_size<lamina::DataSet> : std::integral_constant<std::size_t, 2> {};
template <std::size_t Part>
struct std::tuple_element<Part, lamina::DataSet> : std::type_identity<lamina::Tensor> {};
