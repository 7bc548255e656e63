#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <lamina/network.hpp>
#include "nn/runtime/captured_steps.hpp"
#include "nn/runtime/executor.hpp"

namespace lamina {

class Sums;
class Team;

/// The inside of a MultiLayerNetwork: parameters, cached plans and the memory to run them.
class Engine {
 public:
  /// The parameters start as zeros.
  explicit Engine(Blueprint blueprint);

  [[nodiscard]] const Blueprint& blueprint() const { return blueprint_; }
  [[nodiscard]] const Graph& graph() const { return blueprint_.graph; }
  [[nodiscard]] Parameters& parameters() { return parameters_; }
  [[nodiscard]] const Parameters& parameters() const { return parameters_; }

  /// How far training has come.
  struct Progress {
    Index iteration = 0;
    Index epoch = 0;
    Index batch = 0;  ///< how many batches of that epoch are done

    void end_epoch() {
      ++epoch;
      batch = 0;
    }
  };
  [[nodiscard]] Progress& progress() { return progress_; }
  [[nodiscard]] const Progress& progress() const { return progress_; }

  /// Checks the features and labels, and returns the number of examples.
  Index check(TensorView features, const std::optional<TensorView>& labels = {}) const;
  /// Throws InputError if a new plan would not fit in memory.
  [[nodiscard]] std::shared_ptr<const Plan> plan(const PlanKey& key);
  /// Frees all that the next pass can make again, so that training and evaluation need not hold
  /// their memory at once. Not while any pass runs.
  void release_memory();

  // These four are safe from many threads, but for `infer_labelled` in a team.

  /// One pass over the whole batch. Returns the mean loss.
  double run(const PlanKey& key, const Pass& pass);
  /// In inference mode, a part of the examples at a time. Returns the mean loss.
  double infer(const Pass& pass);
  using TakeOutputs = std::function<void(TensorView outputs, TensorView labels, double mean_loss)>;
  /// Hands the results over a part at a time. In a team, it hands over those of all ranks in turn.
  void infer_labelled(const DataSet& data, const TakeOutputs& take);
  [[nodiscard]] Gradients gradients(const PlanKey& key, const DataSet& batch,
                                    Probe* probe = nullptr);

  /// Throws DivergenceError, before it changes anything, if the score is not finite.
  IterationReport train(const DataSet& batch, Probe* probe = nullptr);
  using AfterStep = std::function<void(const IterationReport&)>;
  /// Trains on the batches of the current epoch that are not done yet. The caller ends the epoch.
  void train_rest_of_epoch(DataSetIterator& data, const AfterStep& after_step);
  /// The part of `train` that follows its pass: the penalty, clipping and the update.
  IterationReport finish_step(const DataSet& batch, double loss) {
    return finish_step(batch, loss, batch.size());
  }
  /// Whether `train` with no probe now runs this batch size as a captured step.
  [[nodiscard]] bool captures_step(Index batch) const { return captured_steps_.can_run(batch); }

  /// From now on, each batch that it trains or evaluates on is this rank's share of the team's.
  void join(std::shared_ptr<Team> team, bool shares_statistics);
  /// Null if it works alone.
  [[nodiscard]] Team* team() const { return team_.get(); }
  /// The parameters, the updater's state and the progress.
  void copy_from_leader();

 private:
  void infer_shares(const DataSet& data, const TakeOutputs& take);
  /// Empty if no rank has an example.
  std::optional<IterationReport> train_share(const DataSet& batch);
  IterationReport finish_step(const DataSet& batch, double loss, Index examples);
  [[noreturn]] void fail_as_diverged(std::string_view what, double value,
                                     const DataSet& batch) const;
  void require_room_for(const Plan& plan) const;
  double run_training(const PlanKey& key, const Pass& pass);
  double run_inference(const PlanKey& key, const Pass& pass);
  IterationReport train_captured(const PlanKey& key, const DataSet& batch);

  Blueprint blueprint_;
  Parameters parameters_;
  Progress progress_;
  Index inference_batch_;
  std::shared_ptr<Team> team_;
  std::vector<std::shared_ptr<Sums>> sums_;
  bool shares_statistics_ = false;

  std::mutex cache_mutex_;
  std::vector<std::shared_ptr<const Plan>> plans_;  ///< the most recently used last
  std::vector<std::unique_ptr<Executor>> idle_executors_;

  /// Training-mode passes share the gradient buffers, so they take turns.
  std::mutex training_mutex_;
  Executor training_executor_;
  CapturedSteps captured_steps_{blueprint_, parameters_, training_executor_};
};

/// Inference runs this many examples at a time, which keeps the largest activation near 4 million
/// values, and so in the last-level cache.
[[nodiscard]] Index inference_batch(const Graph& graph);

[[nodiscard]] Engine& engine_of(MultiLayerNetwork& network);
[[nodiscard]] const Engine& engine_of(const MultiLayerNetwork& network);

}  // namespace lamina
