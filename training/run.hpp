#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include <lamina/training.hpp>
#include "nn/model/model_file.hpp"
#include "training/feature_cache.hpp"
#include "training/report/importance.hpp"
#include "training/report/inspection.hpp"
#include "training/run_data.hpp"
#include "training/store.hpp"

namespace lamina::training {

/// One call of `train`: from the start or a checkpoint, to the end or a stop. The network's `fit`
/// runs each epoch, and this is the first listener of that call.
///
/// If the network has a team, every rank has a Run, and only that of rank 0 has a store.
class Run final : private TrainingListener {
 public:
  /// Takes the folder, and gives the network the checkpoint's state if there is one to resume.
  Run(MultiLayerNetwork& network, const RunData& data, Config config, const TrainOptions& options,
      RunObserver& observer);

  [[nodiscard]] TrainResult complete();

 private:
  using Clock = std::chrono::steady_clock;

  // Starting.
  /// Returns the checkpoint to resume, if there is one.
  [[nodiscard]] std::optional<Model> open_folder();
  void restore(const Model& saved);
  void start_average();
  void agree_with_leader();
  [[nodiscard]] bool has_finished_already() const;
  void begin();
  void announce_stage();

  // The two stages: `training.epochs`, and then any `training.unfreeze`.
  /// The network's count of epochs at the end of the current one.
  [[nodiscard]] Index last_epoch() const;
  [[nodiscard]] bool has_stage_left() const;
  void settle_schedule();
  void unfreeze_layers();

  // Training.
  [[nodiscard]] bool has_epochs_left() const;
  /// Returns false if it was stopped.
  [[nodiscard]] bool train_and_finish();
  void fill_cache();
  [[nodiscard]] bool train_stage();
  [[nodiscard]] bool train_epoch();
  void on_iteration(const MultiLayerNetwork& network, const IterationReport& report) override;
  void on_evaluation(const MultiLayerNetwork& network, const EvaluationReport& report) override;
  void on_epoch_end(const MultiLayerNetwork& network, Index epoch) override;
  void record_epoch(Index epoch, const Evaluation* validation);
  /// Returns whether the epoch is the best so far.
  bool record_validation(Index epoch, Index examples, const Figures& figures);
  [[nodiscard]] Evaluation validate();
  /// Gives the network, and any average of it, those of the last validation.
  void choose_thresholds();
  void warn_once(const std::string& message);
  const Evaluation& evaluate(const EvaluationSet& set);
  void throw_if_asked_to_stop() const;

  // Ending.
  void finish();
  void inspect_last_weights();
  void test();
  void check_last_update();
  void rank_columns();
  void save_stopped();
  void save_interrupted();
  [[nodiscard]] TrainResult result() const;

  // Files.
  [[nodiscard]] RunWeights weights() const;
  void checkpoint();
  void save_waiting_best();
  void write_report(const std::string& status);
  [[nodiscard]] std::string position() const;

  MultiLayerNetwork& network_;
  const RunData& data_;
  Config config_;  ///< its `epochs` include those that the network had before the run
  const TrainOptions& options_;
  RunObserver& observer_;
  std::optional<RunStore> store_;
  RunState state_;
  bool is_resumed_ = false;
  std::set<std::string> warnings_;
  bool has_chosen_thresholds_ = false;
  std::optional<WeightAverage> average_;
  double loss_scale_ = 1;  ///< that of the step under way
  /// The point of training that the state and the journal describe. It is unset while they change.
  std::optional<TrainingProgress> recorded_;
  std::optional<Inspection> inspection_;
  std::string validation_summary_;
  std::string test_summary_;
  std::optional<Importance> importance_;
  /// Null unless the head is training on it.
  std::unique_ptr<FeatureCache> cache_;
  Clock::time_point last_report_ = Clock::now();
  Clock::time_point last_checkpoint_ = Clock::now();
};

}  // namespace lamina::training
