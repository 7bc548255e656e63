#include "loaders/examples.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/layer_config.hpp>
#include "core/random.hpp"
#include "data/rows.hpp"

namespace lamina {
namespace {

class ExampleIterator final : public DataSetIterator {
 public:
  ExampleIterator(std::unique_ptr<BatchReader> reader, std::vector<Index> examples,
                  const BatchOptions& options, Mode mode)
      : reader_(std::move(reader)), examples_(std::move(examples)), options_(options), mode_(mode) {
    check_options(options);
    order_.batch_size = options.batch_size;
    reset(0);
  }

  void reset(Index epoch) override {
    position_ = 0;
    order_.examples = examples_;
    if (options_.shuffle) {
      Random(stream_key(options_.seed, Stream::shuffle, epoch)).shuffle(order_.examples);
    }
    if (mode_ == Mode::training) {
      order_.augmentation_key = stream_key(options_.seed, Stream::augmentation, epoch);
    }
  }

  bool next(DataSet& batch) override {
    const Index count = std::min(options_.batch_size, left());
    if (count == 0) return false;
    const Range part = part_of({position_, position_ + count}, options_.share);
    if (part.size() == 0) {
      batch = {};
    } else {
      reader_->read(order_, part.begin, part.size(), batch);
    }
    position_ += count;
    return true;
  }

  void skip(Index batches) override {
    position_ += std::min(std::clamp<Index>(batches, 0, left()) * options_.batch_size, left());
  }

 private:
  [[nodiscard]] Index left() const { return std::ssize(order_.examples) - position_; }

  std::unique_ptr<BatchReader> reader_;
  std::vector<Index> examples_;
  BatchOptions options_;
  Mode mode_;
  EpochOrder order_;
  Index position_ = 0;
};

std::vector<Index> all_of(const Examples& examples) {
  std::vector<Index> ids(examples.size());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

}  // namespace

std::unique_ptr<DataSetIterator> Examples::training_batches(const BatchOptions& options) const {
  return std::make_unique<ExampleIterator>(reader(), all_of(*this), options, Mode::training);
}

std::unique_ptr<DataSetIterator> Examples::batches_in_order(Share share, Index least) const {
  return batches_of(all_of(*this), share, least);
}

std::unique_ptr<DataSetIterator> Examples::batches_of(std::vector<Index> examples, Share share,
                                                      Index least) const {
  const BatchOptions options{
      .batch_size = evaluation_batch(values_per_example(), least) * share.ranks,
      .shuffle = false,
      .share = share};
  return std::make_unique<ExampleIterator>(reader(), std::move(examples), options, Mode::inference);
}

class ExampleSubset::Reader final : public BatchReader {
 public:
  explicit Reader(const ExampleSubset& set) : set_(set), whole_(set.whole_->reader()) {}

  void read(const EpochOrder& order, Index first, Index count, DataSet& batch) override {
    order_.examples.resize(count);
    for (Index i = 0; i < count; ++i)
      order_.examples[i] = set_.examples_[order.examples[first + i]];
    whole_->read(order_, 0, count, batch);
  }

 private:
  const ExampleSubset& set_;
  std::unique_ptr<BatchReader> whole_;
  EpochOrder order_;
};

std::unique_ptr<BatchReader> ExampleSubset::reader() const {
  return std::make_unique<Reader>(*this);
}

Json ExampleSubset::fingerprint() const {
  Digest chosen;
  chosen.add<Index>(examples_);
  Json json = whole_->fingerprint();
  json["part"] = fingerprint_of("split", size(), chosen);
  return json;
}

void Digest::add_bytes(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  sum_ = crc32_z(sum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

Json fingerprint_of(std::string_view type, Index examples, const Digest& content) {
  return {{"type", type},
          {"examples", examples},
          {"content", fmt::format("crc32:{:08x}", content.value())}};
}

}  // namespace lamina
