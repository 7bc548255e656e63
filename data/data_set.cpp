#include <lamina/data_set.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "core/random.hpp"
#include "data/rows.hpp"

namespace lamina {
namespace {

Index count_examples(const Shape& features, const Shape& labels, const Shape& weights) {
  if (features.rank() == 0 || labels.rank() == 0 || features[0] != labels[0]) {
    throw InputError(fmt::format(
        "the features are {} but the labels are {}; give one label for each example, along the "
        "first axis",
        to_string(features), to_string(labels)));
  }
  if (weights.elements() != 0 && weights != Shape{features[0]}) {
    throw InputError(
        fmt::format("the weights are {}, but should be [{}]; give one for each example",
                    to_string(weights), features[0]));
  }
  return features[0];
}

}  // namespace

void gather_rows(TensorView source, std::span<const Index> rows, Tensor& batch) {
  const Shape example = source.shape().example();
  const std::size_t row_bytes = bytes_of(example.elements(), source.dtype());
  batch.resize(example.batched(std::ssize(rows)), source.dtype());
  std::byte* to = batch.bytes().data();
  for (const Index row : rows) {
    to = std::ranges::copy(source.bytes().subspan(row * row_bytes, row_bytes), to).out;
  }
}

void check_options(const BatchOptions& options) {
  if (options.batch_size < 1) {
    throw InputError(fmt::format("the batch size is {}; make it at least 1", options.batch_size));
  }
  if (const auto [rank, ranks] = options.share; rank < 0 || rank >= ranks) {
    throw InputError(fmt::format("there is no rank {} of {}; count from 0", rank, ranks));
  }
}

Range part_of(Range batch, Share share) {
  const auto start = [&](Index rank) {
    return batch.begin + ceil_div(batch.size() * rank, share.ranks);
  };
  return {start(share.rank), start(share.rank + 1)};
}

Index DataSet::size() const {
  return count_examples(features.shape(), labels.shape(), weights.shape());
}

detail::BatchOrder::BatchOrder(Index examples, const BatchOptions& options)
    : options_(options), rows_(examples) {
  check_options(options);
  reset(0);
}

void detail::BatchOrder::reset(Index epoch) {
  position_ = 0;
  std::iota(rows_.begin(), rows_.end(), 0);
  if (options_.shuffle) Random(stream_key(options_.seed, Stream::shuffle, epoch)).shuffle(rows_);
}

bool detail::BatchOrder::next(TensorView features, TensorView labels, TensorView weights,
                              DataSet& batch) {
  const Index count = std::min(options_.batch_size, std::ssize(rows_) - position_);
  if (count == 0) return false;
  const Range part = part_of({position_, position_ + count}, options_.share);
  const auto rows = std::span(rows_).subspan(part.begin, part.size());
  gather_rows(features, rows, batch.features);
  gather_rows(labels, rows, batch.labels);
  gather_rows(weights, rows.first(weights.size() == 0 ? 0 : rows.size()), batch.weights);
  position_ += count;
  return true;
}

InMemoryIterator::InMemoryIterator(DataSet data, const BatchOptions& options)
    : data_(std::move(data)), order_(data_.size(), options) {}

void InMemoryIterator::reset(Index epoch) { order_.reset(epoch); }

bool InMemoryIterator::next(DataSet& batch) {
  return order_.next(data_.features, data_.labels, data_.weights, batch);
}

ViewIterator::ViewIterator(TensorView features, TensorView labels, const BatchOptions& options,
                           const std::optional<TensorView>& weights)
    : features_(features),
      labels_(labels),
      weights_(weights.value_or(TensorView({0}, DType::float32, nullptr))),
      order_(count_examples(features.shape(), labels.shape(), weights_.shape()), options) {}

void ViewIterator::reset(Index epoch) { order_.reset(epoch); }

bool ViewIterator::next(DataSet& batch) { return order_.next(features_, labels_, weights_, batch); }

}  // namespace lamina
