#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/training.hpp>
#include "nn/model/model_file.hpp"
#include "training/feature_cache.hpp"
#include "training/ranks.hpp"
#include "training/report/importance.hpp"
#include "training/report/inspection.hpp"
#include "training/run_data.hpp"
#include "training/store.hpp"

namespace lamina::training {

/// A shared_ptr that owns nothing, for an object that outlives its use.
template <class T>
std::shared_ptr<T> borrowed(T* object) {
  return {std::shared_ptr<void>(), object};
}

/// For what is worth trying as a run fails, but must not hide why it did.
template <class Action>
void attempt(RunObserver& observer, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    observer.on_warning(error.what());
  }
}

/// One call of `train`: from the start or a checkpoint, to the end or a stop. The network's `fit`
/// runs each epoch, and this is the first listener of that call.
///
/// If the network has a team, every rank has a Run, and only that of rank 0 has a store. With no
/// folder in its options, that has none either.
class Run final : private TrainingListener {
 public:
  /// Takes the folder, and gives the network the checkpoint's state if there is one to resume.
  Run(MultiLayerNetwork& network, const RunData& data, Config config, const TrainOptions& options,
      RunObserver& observer);

  [[nodiscard]] TrainResult complete();
  /// What a finished run saves as its model.
  [[nodiscard]] MultiLayerNetwork model() const;

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_leader() const { return leads(network_.team()); }

  // Starting.
  /// Returns the checkpoint to resume, if there is one.
  [[nodiscard]] std::optional<Model> open_folder();
  void restore(const Model& saved);
  void start_average();
  void agree_with_leader();
  [[nodiscard]] bool has_finished_already() const;
  void begin();

  // The stages, in run_stages.cpp: `training.epochs` and then any `training.unfreeze`, or each of
  // the `training.members`.
  /// The network's count of epochs at the end of the current one.
  [[nodiscard]] Index last_epoch() const;
  [[nodiscard]] bool has_stage_left() const;
  void announce_stage();
  void settle_schedule();
  void start_next_stage();
  void unfreeze_layers();
  void start_next_member();
  void report_member();
  [[nodiscard]] Index first_epoch_of_member() const;
  void restart_watching();
  void fill_cache();
  [[nodiscard]] bool is_ensemble() const { return config_.training.members > 1; }
  /// The training and validation sets of the current one.
  [[nodiscard]] const RunData& stage_data() const;
  /// Takes the current weights as the member's.
  void keep_member();

  // Training.
  [[nodiscard]] bool has_epochs_left() const;
  /// Returns false if it was stopped.
  [[nodiscard]] bool train_and_finish();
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
  /// The ensemble once it is joined, or else any average, or else the network.
  [[nodiscard]] MultiLayerNetwork& evaluated();
  [[nodiscard]] bool is_asked_to_stop() const;
  void throw_if_asked_to_stop() const;

  // Ending, in run_ending.cpp.
  void finish();
  void join_members();
  void inspect_members();
  [[nodiscard]] std::vector<JudgedNetwork> judged_members() const;
  [[nodiscard]] std::string final_status();
  void inspect_last_weights();
  /// A line that a run loses again if it goes on.
  void record_end(const char* split, const Evaluation& evaluation);
  void test();
  void check_last_update();
  void rank_columns();
  void save_stopped();
  void save_interrupted();
  [[nodiscard]] TrainResult result() const;

  // Files.
  [[nodiscard]] RunWeights weights() const;
  [[noreturn]] void fail_as_diverged() const;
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
  /// Each member's parameters at its best epoch so far. Only rank 0 keeps them.
  std::vector<NamedTensors> members_;
  /// These two are set when the last member has finished, the second if each has its own rows.
  std::optional<MultiLayerNetwork> ensemble_;
  std::vector<MultiLayerNetwork> member_networks_;
  double loss_scale_ = 1;  ///< that of the step under way
  /// The point of training that the state and the journal describe. It is unset while they change.
  std::optional<TrainingProgress> recorded_;
  std::optional<Inspection> inspection_;
  /// For a run with no journal.
  Figures last_validation_;
  Figures last_test_;
  std::string validation_summary_;
  std::string test_summary_;
  std::optional<Importance> importance_;
  /// Null unless the head is training on it.
  std::unique_ptr<FeatureCache> cache_;
  Clock::time_point last_report_ = Clock::now();
  Clock::time_point last_checkpoint_ = Clock::now();
};

}  // namespace lamina::training
