#pragma once

// The data of a run, whether a config names it or the caller brings iterators.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <lamina/training.hpp>
#include "loaders/opened_data.hpp"

namespace lamina::training {

/// Examples to evaluate on. Each is known by its position in a pass.
class EvaluationSet {
 public:
  virtual ~EvaluationSet() = default;

  /// As in "the test data".
  [[nodiscard]] virtual std::string description() const = 0;
  [[nodiscard]] virtual std::shared_ptr<DataSetIterator> batches() const = 0;
  /// 0 if it is not known.
  [[nodiscard]] virtual Index size() const = 0;
  [[nodiscard]] virtual std::string name(Index position) const = 0;
  [[nodiscard]] virtual std::optional<EncodedImage> thumbnail(Index position) const = 0;
  /// Unset if the example is no window of a series, or its place is not known.
  [[nodiscard]] virtual std::optional<ForecastOrigin> forecast_origin(Index /*position*/) const {
    return std::nullopt;
  }

  /// The examples of a config's set, by position. There are none behind the caller's own batches.
  struct Selection {
    const Examples* examples = nullptr;
    std::span<const Index> ids{};
  };
  [[nodiscard]] virtual Selection selection() const { return {}; }
};

struct RunData {
  /// If not, the caller made the batches.
  bool is_from_config = false;
  std::shared_ptr<DataSetIterator> train{};
  /// 0 if it is not known.
  Index examples_per_epoch = 0;
  /// Either may be null.
  std::unique_ptr<EvaluationSet> validation{};
  std::unique_ptr<EvaluationSet> test{};
  /// What the report looks at if there is neither.
  std::unique_ptr<EvaluationSet> training_sample{};
  /// Some training examples. On a rank there may be none.
  std::function<DataSet()> first_batch{};
  /// What is known of the data, which may not change while a run lasts.
  Json fingerprint{};
  /// For a run that was begun before models kept a range of inputs. Empty if no image has a gamma.
  std::string gamma_warning{};
  /// All training examples, as prediction prepares them. All ranks call it together.
  std::function<std::shared_ptr<EvaluationSet>()> open_training_set{};
  bool is_augmented = false;
  /// Empty unless each member of an ensemble has its own `train` and `validation`. `held_out` is
  /// then all of those validation sets, in turn.
  std::vector<RunData> members{};
  std::unique_ptr<EvaluationSet> held_out{};

  [[nodiscard]] const char* split_of(const EvaluationSet* set) const {
    if (set == test.get()) return "test";
    return set == training_sample.get() ? "training" : "validation";
  }
};

/// Where the examples of `training_sample` are in a training set of that size.
[[nodiscard]] std::vector<Index> sample_positions(const RunData& data, Index examples);

// The result refers to `data`.

[[nodiscard]] RunData run_data_of(const OpenedData& data, const Config& config, Team* team,
                                  Index least_batch);
[[nodiscard]] RunData run_data_of(const TrainingData& data);

}  // namespace lamina::training
