#pragma once

#include <list>
#include <memory>

#include <lamina/data_set.hpp>
#include "nn/runtime/executor.hpp"
#include "optim/captured_step.hpp"

namespace lamina {

/// A network's captured training steps, one for each batch size. It stays empty unless the
/// workspace is enabled, and all layers are on one back end that captures steps.
class CapturedSteps {
 public:
  /// The steps run in the executor's arena.
  CapturedSteps(const Blueprint& blueprint, Parameters& parameters, Executor& executor);

  /// One that has succeeded, and so has made all that a step needs.
  void note_ordinary_step(Index batch);
  [[nodiscard]] bool can_run(Index batch) const;
  /// Only if `can_run`. The first call for a batch size captures the step.
  StepResult run(const std::shared_ptr<const Plan>& plan, const DataSet& batch, Index iteration,
                 const UpdateRule& rule);

 private:
  struct Entry {
    Index batch;
    /// The executor's count when the entry was made. A later one voids the step's addresses.
    Index arena_moves;
    std::shared_ptr<const Plan> plan{};  ///< whose helpers the step may refer to
    std::unique_ptr<CapturedStep> step{};
  };

  [[nodiscard]] std::unique_ptr<CapturedStep> capture(const Plan& plan, TensorView features,
                                                      UpdateRule::Kind updater);

  const StepCapturer* capturer_;
  std::optional<double> clip_norm_;
  Parameters& parameters_;
  Executor& executor_;
  std::list<Entry> entries_;  ///< the most recently used last
  Tensor features_;
  Tensor targets_;
};

}  // namespace lamina
