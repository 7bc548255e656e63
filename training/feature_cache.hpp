#pragma once

// The outputs of a frozen body, computed once, and the training of the head on them.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nn/model/frozen_body.hpp"
#include "nn/runtime/progress.hpp"
#include "training/report/inspection.hpp"
#include "training/run_data.hpp"
#include "training/store.hpp"

namespace lamina::training {

/// One set's outputs, labels and weights, in the order of a pass. Every rank holds them all,
/// because any example may fall to it in a later epoch.
class CachedExamples {
 public:
  /// Returns false if they are not of the shapes and types of those before.
  [[nodiscard]] bool append(const DataSet& batch);
  void reserve(Index examples);

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] std::size_t bytes_per_example() const;
  [[nodiscard]] std::unique_ptr<DataSetIterator> batches(const BatchOptions& options) const;
  [[nodiscard]] DataSet rows(const std::vector<Index>& positions) const;

 private:
  struct Column {
    Shape example{};
    DType dtype = DType::float32;
    std::vector<std::byte> bytes{};

    [[nodiscard]] TensorView view(Index examples) const;
  };

  Index size_ = 0;
  Column outputs_;
  Column labels_;
  Column weights_;
};

/// Thrown with the reason that there can be no cache. All ranks come to it together.
struct NoCache {
  std::string reason;
  bool is_past_budget = false;
};

class FeatureCache {
 public:
  /// Runs the body over the training and the validation data. If there is no body, or its outputs
  /// do not fit `frozen_cache_mib`, it throws NoCache. `before_part` may throw to end it.
  [[nodiscard]] static std::unique_ptr<FeatureCache> of(MultiLayerNetwork& network,
                                                        const RunData& data,
                                                        const TrainingConfig& training,
                                                        RunObserver& observer,
                                                        const std::function<void()>& before_part);
  FeatureCache(MultiLayerNetwork& network, Index end_of_body, const RunData& data);

  /// As the network's `fit`.
  bool fit(const FitOptions& options) { return split_.fit(*batches_, options); }
  /// Empty if it does not hold that set. `model` is the network, or its average.
  [[nodiscard]] std::optional<Inspection> inspect(const MultiLayerNetwork& model,
                                                  const EvaluationSet& set,
                                                  const std::function<void()>& before_part);
  /// The network's, on some training examples.
  [[nodiscard]] double score();

  // Writing the body takes far longer than an epoch, so the best epoch waits for a checkpoint.
  void keep_best(const RunWeights& weights);
  /// Does nothing unless one is waiting.
  void save_best(const RunStore& store);

 private:
  class Filler;
  struct Snapshot {
    NamedTensors tensors;
    NetworkProgress progress;
    std::vector<double> thresholds;
  };

  MultiLayerNetwork& network_;
  const RunData& data_;
  SplitNetwork split_;
  CachedExamples train_;
  CachedExamples validation_;
  Index batch_size_ = 0;
  std::unique_ptr<DataSetIterator> batches_;
  std::optional<Snapshot> best_;
};

}  // namespace lamina::training
