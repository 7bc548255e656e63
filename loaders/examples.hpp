#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <lamina/data_set.hpp>
#include "core/json.hpp"
#include "nn/plan/evaluation_batch.hpp"

namespace lamina {

struct EncodedImage {
  std::string media_type;  ///< as in "image/png"
  std::string bytes;
};

/// The last step that a forecast reads, and the label's value there.
struct ForecastOrigin {
  Index step = 0;
  double value = 0;
};

/// One pass over a set. A batch is a run of its positions, and depends on nothing else.
struct EpochOrder {
  /// The example at each position.
  std::vector<Index> examples{};
  /// With a position, this decides an example's augmentation. Unset, there is none.
  std::optional<std::uint64_t> augmentation_key{};
  /// How far each read is from the one before.
  Index batch_size = 1;
};

/// Makes the batches of one iterator.
class BatchReader {
 public:
  virtual ~BatchReader() = default;

  virtual void read(const EpochOrder& order, Index first, Index count, DataSet& batch) = 0;
};

/// One opened and checked set of examples, whatever its files are. It outlives its iterators.
class Examples {
 public:
  virtual ~Examples() = default;

  [[nodiscard]] virtual Index size() const = 0;
  /// The file, or the file and its line or row.
  [[nodiscard]] virtual std::string name(Index example) const = 0;
  /// At most 224 pixels a side. Unset if the example is no picture, or can no longer be read.
  [[nodiscard]] virtual std::optional<EncodedImage> thumbnail(Index /*example*/) const {
    return std::nullopt;
  }
  /// Unset if the example is no window of a series.
  [[nodiscard]] virtual std::optional<ForecastOrigin> forecast_origin(Index /*example*/) const {
    return std::nullopt;
  }
  /// The type, the number of examples and a digest of their content, but no path.
  [[nodiscard]] virtual Json fingerprint() const = 0;

  /// Shuffled and augmented by seed, epoch and position alone. Its `skip` reads nothing.
  [[nodiscard]] std::unique_ptr<DataSetIterator> training_batches(
      const BatchOptions& options) const;
  /// From example 0 on, with no augmentation, in batches of a size that suits evaluation, and that
  /// is at least the network's `least_batch`.
  [[nodiscard]] std::unique_ptr<DataSetIterator> batches_in_order(Share share = {},
                                                                  Index least = 1) const;
  /// The same, for some of the examples.
  [[nodiscard]] std::unique_ptr<DataSetIterator> batches_of(std::vector<Index> examples,
                                                            Share share, Index least) const;

 private:
  friend class ExampleSubset;

  [[nodiscard]] virtual Index values_per_example() const = 0;
  [[nodiscard]] virtual std::unique_ptr<BatchReader> reader() const = 0;
};

/// Some rows of a table's set, which several subsets share.
class ExampleSubset final : public Examples {
 public:
  ExampleSubset(std::shared_ptr<const Examples> whole, std::vector<Index> examples)
      : whole_(std::move(whole)), examples_(std::move(examples)) {}

  [[nodiscard]] Index size() const override { return std::ssize(examples_); }
  [[nodiscard]] std::string name(Index example) const override {
    return whole_->name(examples_[example]);
  }
  [[nodiscard]] Json fingerprint() const override;

 private:
  class Reader;

  [[nodiscard]] Index values_per_example() const override { return whole_->values_per_example(); }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override;

  std::shared_ptr<const Examples> whole_;
  std::vector<Index> examples_;
};

/// A running CRC-32, for fingerprints.
class Digest {
 public:
  template <class T>
  void add(std::span<const T> values) {
    add_bytes(std::as_bytes(values));
  }
  [[nodiscard]] std::uint32_t value() const { return sum_; }

 private:
  void add_bytes(std::span<const std::byte> bytes);

  std::uint32_t sum_ = 0;
};

[[nodiscard]] Json fingerprint_of(std::string_view type, Index examples, const Digest& content);

}  // namespace lamina
