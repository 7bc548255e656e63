#pragma once

// Whole training runs, as `lamina train` makes them: with validation, checkpoints, resuming, early
// stopping and a report. Link lamina::training. See docs/training.md.

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/config.hpp>
#include <lamina/error.hpp>
#include <lamina/input_shape.hpp>
#include <lamina/loaders.hpp>
#include <lamina/network.hpp>
#include <lamina/plateau_schedule.hpp>
#include <lamina/propose.hpp>
#include <lamina/weight_average.hpp>

namespace lamina {

/// Where a run stands before its first step. Epochs count as the network's do.
struct RunStart {
  /// The run ends when the network has trained for this many.
  Index epochs = 0;
  /// Both are 0 for the caller's own iterators, whose length is not known.
  Index examples_per_epoch = 0;
  Index examples_done = 0;
};

struct EpochReport {
  Index epoch = 0;
  /// The mean over its examples.
  double score = 0;
  /// Empty if there is no validation data.
  Figures validation{};
  bool is_best = false;

  /// As in "validation accuracy 0.9012, score 0.2741 (best)", or empty.
  [[nodiscard]] std::string validation_text() const;
};

/// Hears what a front end would show its user. All calls come on the thread that called `train`.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  /// Each message is one line.
  virtual void on_notice(std::string_view /*message*/) {}
  virtual void on_warning(std::string_view /*message*/) {}
  /// While the data is opened.
  virtual void on_images_checked(Index /*done*/, Index /*total*/) {}
  /// After the start's tensors have been taken from `file`.
  virtual void on_weights_loaded(const WeightReport& /*report*/,
                                 const std::filesystem::path& /*file*/) {}
  /// It is called again when `training.unfreeze` begins.
  virtual void on_start(const RunStart& /*start*/) {}
  /// After the epoch's validation and any checkpoint.
  virtual void on_epoch(const EpochReport& /*report*/) {}
  /// With true before weights are written to the disk, and with false afterwards.
  virtual void on_saving(bool /*is_saving*/) noexcept {}
  /// Before `on_start`, which then comes for each member of an ensemble. Members count from 0, and
  /// their epochs follow each other.
  virtual void on_member(Index /*member*/, Index /*members*/, Index /*first_epoch*/) {}
  /// While a frozen body's outputs are computed. `total` is 0 if it is not known.
  virtual void on_outputs_cached(Index /*done*/, Index /*total*/) {}
};

struct TrainOptions {
  /// The folder for the model, the checkpoint, the metrics and the report. It is made if need be.
  std::filesystem::path out{};
  /// Goes on from the folder's checkpoint, if it has one.
  bool resume = false;
  /// A request saves the run and ends it, after the current step or part of an evaluation.
  std::stop_token stop{};
  /// They hear of epochs, steps, validations and the test, and `wants_to_stop` acts as `stop` does.
  /// An exception from one is passed on, and leaves a run that can be resumed.
  std::vector<std::shared_ptr<TrainingListener>> listeners{};
  /// Also writes TensorBoard's events.
  bool tensorboard = false;
  /// What the report's heading calls the run, beside the name of its folder.
  std::string name = "Training";
  std::shared_ptr<RunObserver> observer{};
  /// From `make_team` of <lamina/mpi.hpp>. Every rank then makes the same call, any of them can
  /// stop the run, and only rank 0 touches `out`.
  std::shared_ptr<Team> team{};
};

/// One epoch's result on the validation data.
struct EpochResult {
  Index epoch = 0;
  /// At its end.
  Index iterations = 0;
  double score = 0;
  /// Each is unset if the task has none.
  std::optional<double> accuracy{};
  std::optional<double> mean_iou{};
};

/// Of several ranks, only rank 0 gets the paths and the figures.
struct TrainResult {
  /// False if the run was stopped. Early stopping counts as finishing.
  bool finished = false;
  std::filesystem::path model{};
  std::filesystem::path report{};
  /// Whole epochs.
  Index epochs = 0;
  Index iterations = 0;
  /// The mean of the last whole epoch.
  std::optional<double> score{};
  /// The best epoch and its model, if there has been a validation.
  std::optional<EpochResult> best{};
  std::filesystem::path best_model{};
  /// Of the last evaluation on each, or empty.
  Figures validation{};
  Figures test{};
  /// How many iterations float16 skipped, because their gradients overflowed.
  Index skipped_steps = 0;
  /// The best epoch's figure that `best_by` names, unless `best` has a member for it.
  Figures best_figures{};
  /// Lines that set those evaluations beside a constant guess. They are empty unless this call
  /// finished the run.
  std::string validation_summary{};
  std::string test_summary{};
  /// Above 1, `model` and `best_model` are the same ensemble, and `best` has its validation
  /// figures.
  Index members = 1;

  /// What `lamina train` prints, as lines for people or as JSON. Neither ends with a line break.
  [[nodiscard]] std::string to_text() const;
  [[nodiscard]] std::string to_json() const;
};

/// Trains the config's network on the config's data.
TrainResult train(const Config& config, const TrainOptions& options);

/// The caller's own batches. For a resumed run to end in the same bits as an unbroken one, they
/// must depend only on the epoch that `reset` is given.
struct TrainingData {
  DataSetIterator& train;
  DataSetIterator* validation = nullptr;
  DataSetIterator* test = nullptr;
};

/// Trains `network` for `training.epochs` more epochs than it had when the run first started. The
/// iterators take the place of `batch_size` and `shuffle`. Resuming replaces the network's weights
/// and progress with the checkpoint's. It keeps its own weights where the saved models hold
/// their average. On ranks, each iterator gives its rank's share.
TrainResult train(MultiLayerNetwork& network, const TrainingData& data,
                  const TrainingConfig& training, const TrainOptions& options);

}  // namespace lamina
