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

void require_one_each(std::string_view what, const Shape& values, Index examples) {
  if (values.elements() == 0 || values == Shape{examples}) return;
  throw InputError(fmt::format("the {} are {}, but should be [{}]; give one for each example", what,
                               to_string(values), examples));
}

Index count_examples(const Shape& features, const Shape& labels, const Shape& weights,
                     const Shape& lengths) {
  if (features.rank() == 0 || labels.rank() == 0 || features[0] != labels[0]) {
    throw InputError(fmt::format(
        "the features are {} but the labels are {}; give one label for each example, along the "
        "first axis",
        to_string(features), to_string(labels)));
  }
  require_one_each("weights", weights, features[0]);
  require_one_each("lengths", lengths, features[0]);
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
  return count_examples(features.shape(), labels.shape(), weights.shape(), lengths.shape());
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
                              TensorView lengths, DataSet& batch) {
  const Index count = std::min(options_.batch_size, std::ssize(rows_) - position_);
  if (count == 0) return false;
  const Range part = part_of({position_, position_ + count}, options_.share);
  const auto rows = std::span(rows_).subspan(part.begin, part.size());
  gather_rows(features, rows, batch.features);
  gather_rows(labels, rows, batch.labels);
  gather_rows(weights, rows.first(weights.size() == 0 ? 0 : rows.size()), batch.weights);
  gather_rows(lengths, rows.first(lengths.size() == 0 ? 0 : rows.size()), batch.lengths);
  position_ += count;
  return true;
}

InMemoryIterator::InMemoryIterator(DataSet data, const BatchOptions& options)
    : data_(std::move(data)), order_(data_.size(), options) {}

void InMemoryIterator::reset(Index epoch) { order_.reset(epoch); }

bool InMemoryIterator::next(DataSet& batch) {
  return order_.next(data_.features, data_.labels, data_.weights, data_.lengths, batch);
}

ViewIterator::ViewIterator(TensorView features, TensorView labels, const BatchOptions& options,
                           const std::optional<TensorView>& weights,
                           const std::optional<TensorView>& lengths)
    : features_(features),
      labels_(labels),
      weights_(weights.value_or(TensorView({0}, DType::float32, nullptr))),
      lengths_(lengths.value_or(TensorView({0}, DType::int64, nullptr))),
      order_(count_examples(features.shape(), labels.shape(), weights_.shape(), lengths_.shape()),
             options) {}

void ViewIterator::reset(Index epoch) { order_.reset(epoch); }

bool ViewIterator::next(DataSet& batch) {
  return order_.next(features_, labels_, weights_, lengths_, batch);
}

}  // namespace lamina
