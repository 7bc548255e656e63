#pragma once

#include <optional>

#include "nn/runtime/captured_steps.hpp"
#include "nn/runtime/ranks.hpp"
#include "nn/runtime/truncation.hpp"

namespace lamina {

/// Takes an engine's training steps: alone, as a captured step, or with other ranks.
///
/// A step throws DivergenceError, before it changes anything, if its score is not finite. In
/// float16, a step whose gradients overflow is skipped: it only counts, and halves the loss scale.
/// With truncated backpropagation, all of that holds for each part of a step.
class Solver {
 public:
  explicit Solver(Engine& engine)
      : engine_(engine), captured_steps_(engine), truncation_(engine.graph()) {}

  /// With ranks, `batch` is this rank's share, and the result is empty if none has an example.
  std::optional<IterationReport> try_step(const BatchView& batch, Probe* probe = nullptr);
  /// Throws InputError where that would be empty.
  IterationReport step(const BatchView& batch, Probe* probe = nullptr);
  /// The rest of a step whose loss and gradients a pass has left, with the engine's loss scale.
  IterationReport finish_step(const BatchView& batch, double loss);
  /// A step with gradients that are in the buffers already, and have no score.
  void apply_gradients();

  /// That of the next step.
  [[nodiscard]] UpdateRule rule() const;
  /// Whether `step` with no probe now runs this batch size as a captured step.
  [[nodiscard]] bool captures_step(Index batch) const { return captured_steps_.can_run(batch); }

  void join(std::shared_ptr<Team> team, bool shares_statistics);
  /// Null if it works alone.
  [[nodiscard]] Ranks* ranks() const { return ranks_.get(); }

 private:
  [[nodiscard]] StepResult run_alone(const BatchView& batch, Index examples, Probe* probe);
  [[nodiscard]] std::optional<IterationReport> step_in_parts(const BatchView& batch, Probe* probe);
  /// Returns the part's mean loss.
  double run_part(Index index, Probe* probe);
  [[nodiscard]] StepResult update(double loss);
  /// Clips the gradients by their norm if the updater says so, and applies them.
  void descend(double gradient_norm);
  /// Throws unless training can go on from it, and moves the loss scale on.
  void judge(const StepResult& result, const BatchView& batch);
  IterationReport count_iteration(double score, Index examples);
  IterationReport conclude(const StepResult& result, const BatchView& batch, Index examples);
  void adapt_loss_scale(double gradient_norm);
  [[noreturn]] void fail_as_diverged(std::string_view what, double value,
                                     const BatchView& batch) const;

  Engine& engine_;
  CapturedSteps captured_steps_;
  std::unique_ptr<Ranks> ranks_;
  Truncation truncation_;
  CarriedState carried_;
};

}  // namespace lamina
