#pragma once

#include <memory>
#include <mutex>

#include <lamina/network.hpp>
#include "nn/plan/inference_parts.hpp"
#include "nn/plan/plan_cache.hpp"
#include "nn/runtime/executor_pool.hpp"
#include "nn/runtime/progress.hpp"

namespace lamina {

/// A network's parameters, and the means to run passes with them. A Solver trains it.
class Engine {
 public:
  /// The parameters start as zeros.
  explicit Engine(Blueprint blueprint);

  [[nodiscard]] const Blueprint& blueprint() const { return blueprint_; }
  [[nodiscard]] const Graph& graph() const { return blueprint_.graph; }
  [[nodiscard]] Parameters& parameters() { return parameters_; }
  [[nodiscard]] const Parameters& parameters() const { return parameters_; }
  [[nodiscard]] NetworkProgress& progress() { return progress_; }
  [[nodiscard]] const NetworkProgress& progress() const { return progress_; }
  [[nodiscard]] bool scales_loss() const { return blueprint_.precision == Precision::float16; }
  /// That of the next training step. It is 1 unless the loss is scaled.
  [[nodiscard]] double loss_scale() const { return scales_loss() ? progress_.loss_scale.value : 1; }
  /// Where every pass runs that does more than predict.
  [[nodiscard]] Workspace& training_workspace() { return training_executor_.workspace(); }

  void set_learning_rate(const LearningRate& rate) { blueprint_.graph.set_learning_rate(rate); }
  /// Frees all that the next pass can make again. Not while any pass runs.
  void release_memory();

  // The rest is safe from many threads.

  /// Returns the number of examples. Throws InputError if the batch does not fit the network.
  Index check(const BatchView& batch) const { return check_batch(graph(), batch); }
  /// Throws InputError if a new plan would not fit in memory.
  [[nodiscard]] std::shared_ptr<const Plan> plan(const PlanKey& key);

  /// `key` with the steps that suit a checked batch. A pass that carries state has no others than
  /// its features.
  [[nodiscard]] PlanKey key_for(PlanKey key, const BatchView& batch) const;
  /// That of a layer's outputs for checked features. By default it is the last layer.
  [[nodiscard]] Shape output_shape(TensorView features, std::optional<Index> layer = {}) const;

  /// One pass over the whole batch, with the plan of `key_for`. Returns the mean loss.
  double run(const PlanKey& key, const Pass& pass);
  /// The same for a few examples at a time. It sets the key's batch size, and its loss if there are
  /// labels.
  double infer(const Pass& pass, PlanKey key = {});
  /// A pass with a backward part, and copies of what that leaves in the gradient buffers. In
  /// float16 it finds a loss scale at which they fit, and gives them unscaled.
  [[nodiscard]] BackwardResult backward(const PlanKey& key, Pass pass);

 private:
  void require_room_for(const Plan& plan) const;
  /// Returns the mean loss, and leaves all gradients unscaled.
  double run_scaled(const PlanKey& key, Pass pass, Tensor& feature_gradient);

  Blueprint blueprint_;
  Parameters parameters_;
  NetworkProgress progress_;
  InferenceParts inference_parts_;
  PlanCache plans_;
  ExecutorPool predictors_;
  /// All other passes share the gradient buffers, so they take turns.
  std::recursive_mutex training_mutex_;
  Executor training_executor_;
};

/// For the validator, and for the commands that time and trace a network's steps.
[[nodiscard]] Engine& engine_of(MultiLayerNetwork& network);
[[nodiscard]] const Engine& engine_of(const MultiLayerNetwork& network);

}  // namespace lamina
