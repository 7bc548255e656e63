#include "training/feature_cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include <lamina/layers/dropout.hpp>
#include "core/dtype.hpp"
#include "core/limits.hpp"
#include "core/machine.hpp"
#include "core/safetensors.hpp"
#include "core/team.hpp"
#include "core/text.hpp"
#include "data/rows.hpp"
#include "loaders/images/picture_evaluation.hpp"
#include "nn/model/batch_cursor.hpp"
#include "nn/model/weights.hpp"
#include "training/thresholds.hpp"

namespace lamina::training {
namespace {

/// A set's examples, with the body's outputs as their features.
class CachedSet final : public EvaluationSet {
 public:
  CachedSet(const EvaluationSet& set, const CachedExamples& examples, const BatchOptions& options)
      : set_(set), examples_(examples), options_(options) {}

  [[nodiscard]] std::string description() const override { return set_.description(); }
  [[nodiscard]] std::shared_ptr<DataSetIterator> batches() const override {
    return examples_.batches(options_);
  }
  [[nodiscard]] Index size() const override { return examples_.size(); }
  [[nodiscard]] std::string name(Index position) const override { return set_.name(position); }
  [[nodiscard]] std::optional<EncodedImage> thumbnail(Index position) const override {
    return set_.thumbnail(position);
  }
  [[nodiscard]] std::optional<ForecastOrigin> forecast_origin(Index position) const override {
    return set_.forecast_origin(position);
  }

 private:
  const EvaluationSet& set_;
  const CachedExamples& examples_;
  BatchOptions options_;
};

std::string message_of(const DataSet& share) {
  const auto source = [](const Tensor& tensor) {
    return TensorSource{tensor.shape(), tensor.dtype(),
                        [&](const PieceSink& take) { take(tensor); }};
  };
  const std::vector<std::byte> bytes = safetensors_bytes({{"features", source(share.features)},
                                                          {"labels", source(share.labels)},
                                                          {"weights", source(share.weights)}},
                                                         {});
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Those that have examples, in the order of the ranks.
std::vector<DataSet> shares_of_all(Team* team, DataSet own) {
  std::vector<DataSet> shares;
  const bool has_examples = own.features.size() > 0;
  if (team == nullptr) {
    if (has_examples) shares.push_back(std::move(own));
    return shares;
  }
  for (const std::string& text : team->exchange("the cache", has_examples ? message_of(own) : "")) {
    if (text.empty()) continue;
    NamedTensors parts;
    read_safetensors(std::as_bytes(std::span(text)),
                     [&](const std::string& name, Tensor part) { parts[name] = std::move(part); });
    shares.push_back(
        {std::move(parts["features"]), std::move(parts["labels"]), std::move(parts["weights"])});
  }
  return shares;
}

std::vector<Index> first_positions(Index count) {
  std::vector<Index> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

void tell_what_changes(std::span<const Layer> body, const RunData& data,
                       const TrainingConfig& training, RunObserver& observer) {
  if (std::ranges::count(body, Dropout::type, &Layer::built_in_type) > 0) {
    observer.on_notice("dropout among those layers drops nothing");
  }
  if (!data.is_from_config) {
    observer.on_notice("the iterator is read once, and its examples are then dealt out anew");
  } else if (data.is_augmented && training.unfreeze) {
    observer.on_notice("augmentation begins when those layers are unfrozen");
  } else if (data.is_augmented) {
    observer.on_warning(
        "data.images.augment has no effect on cached outputs; to augment, at the cost of a pass in "
        "each epoch, set training.frozen_cache_mib to 0");
  }
}

}  // namespace

TensorView CachedExamples::Column::view(Index examples) const {
  return {example.batched(bytes.empty() ? 0 : examples), dtype, bytes.data()};
}

bool CachedExamples::append(const DataSet& batch) {
  for (const auto& [column, tensor] : {std::pair{&outputs_, &batch.features},
                                       {&labels_, &batch.labels},
                                       {&weights_, &batch.weights}}) {
    if (size_ > 0 && column->bytes.empty() != (tensor->size() == 0)) return false;
    if (tensor->size() == 0) continue;
    if (size_ == 0) *column = {tensor->shape().example(), tensor->dtype()};
    if (column->example != tensor->shape().example() || column->dtype != tensor->dtype()) {
      return false;
    }
    column->bytes.insert(column->bytes.end(), tensor->bytes().begin(), tensor->bytes().end());
  }
  size_ += batch.size();
  return true;
}

void CachedExamples::reserve(Index examples) {
  for (Column* column : {&outputs_, &labels_, &weights_}) {
    column->bytes.reserve(column->bytes.size() / size_ * examples);
  }
}

std::size_t CachedExamples::bytes_per_example() const {
  return (outputs_.bytes.size() + labels_.bytes.size() + weights_.bytes.size()) / size_;
}

std::unique_ptr<DataSetIterator> CachedExamples::batches(const BatchOptions& options) const {
  return std::make_unique<ViewIterator>(outputs_.view(size_), labels_.view(size_), options,
                                        weights_.view(size_));
}

DataSet CachedExamples::rows(const std::vector<Index>& positions) const {
  DataSet chosen;
  gather_rows(outputs_.view(size_), positions, chosen.features);
  gather_rows(labels_.view(size_), positions, chosen.labels);
  if (!weights_.bytes.empty()) gather_rows(weights_.view(size_), positions, chosen.weights);
  return chosen;
}

/// Takes sets through the body, within the budget.
class FeatureCache::Filler {
 public:
  Filler(FeatureCache& cache, Index budget_mib, RunObserver& observer,
         const std::function<void()>& before_part)
      : cache_(cache),
        budget_(budget_mib * limits::mebibyte),
        observer_(observer),
        before_part_(before_part),
        expected_(cache.data_.examples_per_epoch +
                  (cache.data_.validation ? cache.data_.validation->size() : 0)) {}

  /// Returns the size of its largest batch.
  Index fill(const EvaluationSet& set, CachedExamples& examples) {
    Team* team = cache_.network_.team();
    const std::shared_ptr<DataSetIterator> batches = set.batches();
    batches->reset(0);
    Index largest = 0;
    for (BatchCursor cursor(*batches, team); cursor.next();) {
      before_part_();
      const Index before = examples.size();
      for (const DataSet& share : shares_of_all(team, through_body(cursor.batch()))) {
        if (!examples.append(share)) throw NoCache{"the batches differ in their labels or weights"};
      }
      const Index added = examples.size() - before;
      if (added == 0) break;
      count(added, examples.bytes_per_example());
      if (before == 0) examples.reserve(set.size());
      largest = std::max(largest, added);
    }
    if (examples.size() == 0) fail_as_without_batches();
    return largest;
  }

  [[nodiscard]] Index examples() const { return done_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  [[nodiscard]] DataSet through_body(const DataSet& batch) const {
    if (cache_.network_.team() != nullptr && BatchView(batch).is_empty()) return {};
    return {cache_.split_.body_outputs(batch), batch.labels, batch.weights};
  }

  /// Where the number of examples is known, the first batch settles whether all will fit.
  void count(Index added, std::size_t bytes_per_example) {
    done_ += added;
    bytes_ += added * bytes_per_example;
    const std::size_t to_come = std::max<Index>(expected_ - done_, 0) * bytes_per_example;
    if (bytes_ + to_come > budget_) {
      throw NoCache{fmt::format("the frozen layers' outputs need {}{}, which is past {}",
                                expected_ == 0 ? "at least " : "", format_bytes(bytes_ + to_come),
                                format_bytes(budget_)),
                    /*is_past_budget=*/true};
    }
    if (done_ == added) require_memory(to_come, "training.frozen_cache_mib: the outputs to cache");
    observer_.on_outputs_cached(done_, expected_);
  }

  FeatureCache& cache_;
  std::size_t budget_;
  RunObserver& observer_;
  const std::function<void()>& before_part_;
  Index expected_;
  Index done_ = 0;
  std::size_t bytes_ = 0;
};

FeatureCache::FeatureCache(MultiLayerNetwork& network, Index end_of_body, const RunData& data)
    : network_(network), data_(data), split_(network, end_of_body) {}

std::unique_ptr<FeatureCache> FeatureCache::of(MultiLayerNetwork& network, const RunData& data,
                                               const TrainingConfig& training,
                                               RunObserver& observer,
                                               const std::function<void()>& before_part) {
  const Graph& graph = engine_of(network).graph();
  const std::optional<Index> end = end_of_frozen_body(graph);
  if (!end) throw NoCache{"no frozen layer parts the trained ones from the input"};
  for (const EvaluationSet* set : {data.training_sample.get(), data.validation.get()}) {
    if (set == nullptr || as_image_pairs(set->selection().examples) == nullptr) continue;
    throw NoCache{"masks and target pictures are judged whole, which cached outputs do not allow"};
  }
  auto cache = std::make_unique<FeatureCache>(network, *end, data);
  Filler filler(*cache, training.frozen_cache_mib, observer, before_part);
  const Index largest_batch = filler.fill(*data.open_training_set(), cache->train_);
  if (data.validation) filler.fill(*data.validation, cache->validation_);
  network.release_memory();

  cache->batch_size_ = data.is_from_config ? training.batch_size : largest_batch;
  cache->batches_ = cache->train_.batches(
      {cache->batch_size_, training.shuffle, network.config().seed, share_in(network.team())});
  observer.on_notice(fmt::format("ran the layers through {} once on {} examples, and cached {}",
                                 printable(graph.layers()[*end].name), filler.examples(),
                                 format_bytes(filler.bytes())));
  tell_what_changes(graph.layers().first(*end + 1), data, training, observer);
  return cache;
}

std::optional<Inspection> FeatureCache::inspect(const MultiLayerNetwork& model,
                                                const EvaluationSet& set,
                                                const std::function<void()>& before_part) {
  CachedExamples sample;
  if (&set == data_.training_sample.get()) {
    (void)sample.append(train_.rows(sample_positions(data_, train_.size())));
  } else if (&set != data_.validation.get()) {
    return std::nullopt;
  }
  const MultiLayerNetwork& head = split_.head_of(model);
  const Share share = share_in(network_.team());
  const Index batch_size = evaluation_batch(head.config().input.elements(), least_batch(head));
  const CachedSet cached(
      set, sample.size() > 0 ? sample : validation_,
      {.batch_size = batch_size * share.ranks, .shuffle = false, .share = share});
  Inspection inspection = training::inspect(head, cached, before_part);
  inspection.set = &set;  // the report shows the examples themselves
  return inspection;
}

double FeatureCache::score() {
  return split_.score(train_.rows(first_positions(std::min(batch_size_, train_.size()))));
}

void FeatureCache::keep_best(const RunWeights& weights) {
  best_ = {split_.trained_tensors(weights.average != nullptr ? *weights.average : network_),
           engine_of(network_).progress(), network_.preprocessing().thresholds};
}

void FeatureCache::save_best(const RunStore& store) {
  if (!best_) return;
  MultiLayerNetwork model = network_.clone();
  Engine& engine = engine_of(model);
  for (const auto& [name, tensor] : best_->tensors)
    restore_tensor(engine.parameters(), name, tensor);
  engine.progress() = best_->progress;
  keep_thresholds(model, best_->thresholds);
  store.save_best({model, nullptr});
  best_.reset();
}

}  // namespace lamina::training
