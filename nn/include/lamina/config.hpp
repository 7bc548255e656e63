#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/data_config.hpp>
#include <lamina/data_set.hpp>
#include <lamina/evaluation.hpp>
#include <lamina/network_config.hpp>
#include <lamina/runtime_config.hpp>

namespace lamina {

/// The figure of the validation data that says which epoch is best.
enum class BestBy {
  score,
  accuracy,
  mean_iou,
  roc_auc,
  average_precision,
  balanced_accuracy,
  log_loss,
  f1,
  rmse,
  mae
};

/// Ends a run after `patience` epochs in a row that gain no more than `min_delta`.
struct EarlyStopping {
  Index patience = 5;
  double min_delta = 0;
};

/// Multiplies the learning rate by `factor` after `patience` epochs in a row that gain no more than
/// `min_delta`. The product of those factors stays at or above `min_factor`.
struct ReduceOnPlateau {
  double factor = 0.5;
  Index patience = 2;
  double min_delta = 0;
  double min_factor = 0;
};

/// An exponential moving average of the weights. Each step keeps up to the share `decay` of it.
struct WeightAveraging {
  double decay = 0.999;
};

/// A second stage of a run, in which no layer is frozen and the updater starts afresh.
struct Unfreezing {
  Index epochs = 1;
  /// A schedule counts from the start of the stage.
  LearningRate learning_rate = 0.0001;
};

/// With several ranks, whether batch norm normalises over the whole batch or each rank's share.
enum class RankStatistics { global, per_rank };

/// Only `train` of <lamina/training.hpp> acts on `checkpoint_every`, `best_by`, `early_stopping`,
/// `reduce_on_plateau`, `weight_average`, `frozen_cache_mib`, `unfreeze`, `threshold_by` and
/// `members`.
struct TrainingConfig {
  Index batch_size = 32;
  Index epochs = 1;
  bool shuffle = true;
  /// In iterations. If it is empty, there is a checkpoint after each epoch.
  std::optional<Index> checkpoint_every{};
  BestBy best_by = BestBy::score;
  std::optional<EarlyStopping> early_stopping{};
  /// A model or a bare safetensors file, whose tensors the network starts from.
  std::filesystem::path weights{};
  /// A model to go on with, unless there are `weights`. If all its tensors fit, it also gives its
  /// class names, its preprocessing and, to the same type of updater, its state and its count of
  /// steps.
  std::filesystem::path start_from{};
  RankStatistics rank_statistics = RankStatistics::global;
  /// It watches the figure that `best_by` names.
  std::optional<ReduceOnPlateau> reduce_on_plateau{};
  /// If set, evaluations and the saved models use the averaged weights.
  std::optional<WeightAveraging> weight_average{};
  /// Unless it is 0, the outputs of the network's frozen body are computed once, without
  /// augmentation, and kept in up to this much memory.
  Index frozen_cache_mib = 0;
  /// It follows the `epochs`, or early stopping.
  std::optional<Unfreezing> unfreeze{};
  /// If set, each validation chooses the decision thresholds, and the saved models keep them.
  std::optional<ThresholdBy> threshold_by{};
  /// Above 1, that many networks train in turn, each for up to `epochs`. The model is the mean of
  /// each at its best epoch. Only `train` of a config acts on it.
  Index members = 1;
};

/// Changes to a config, in order, such as "training.epochs=5" and "network.layers[0].n_out=64".
/// A value is JSON, or else text.
using Overrides = std::vector<std::string>;

/// A whole config file.
struct Config {
  NetworkConfig network{};
  DataConfig data{};
  TrainingConfig training{};
  RuntimeConfig runtime{};
  /// What reading the file has found that may not be meant. They are not written.
  std::vector<std::string> warnings{};

  /// Makes its paths relative to the file's folder. Throws an InputError that gives the file
  /// and the JSON path of the fault.
  [[nodiscard]] static Config load(const std::filesystem::path& path);
  [[nodiscard]] static Config load(const std::filesystem::path& path, const Overrides& overrides);
  /// A config that has only the network of a model file.
  [[nodiscard]] static Config of_model(const std::filesystem::path& path,
                                       const Overrides& overrides = {});
  /// Leaves paths as they are written.
  [[nodiscard]] static Config from_json(std::string_view text);
  [[nodiscard]] std::string to_json() const;
  /// A JSON Schema of configs, which includes the layer types that the program has registered.
  [[nodiscard]] static std::string schema();
};

// For work that has no config file. An override of any other section is an InputError.
[[nodiscard]] RuntimeConfig runtime_from(const Overrides& overrides);
[[nodiscard]] Config data_and_runtime_from(const Overrides& overrides);

/// Tells a model or bare weights from a config, by the file's first bytes. A model's folder counts
/// as its file. Throws InputError if it is a pickle.
[[nodiscard]] bool is_safetensors_file(const std::filesystem::path& path);

/// Reads a JSON file as a config is read, with comments and in any Unicode encoding, and gives it
/// as plain JSON for a `from_json`.
[[nodiscard]] std::string read_json_text(const std::filesystem::path& path);

class MultiLayerNetwork;
struct WeightReport;

/// Loads `training.weights` or `training.start_from`, if there is one. It works as `load_weights`
/// does, but leaves an output layer fresh if the file's has another number of classes.
WeightReport load_start(MultiLayerNetwork& network, const TrainingConfig& training);

/// Reads an `idx` or `npy` source, and checks that it fits `network`. Throws an InputError that
/// names the file. <lamina/loaders.hpp> reads the other types.
[[nodiscard]] DataSet load_data(const DataSource& source, const NetworkConfig& network);

}  // namespace lamina
