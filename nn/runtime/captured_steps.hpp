#pragma once

#include <list>
#include <memory>

#include "nn/runtime/engine.hpp"
#include "optim/captured_step.hpp"

namespace lamina {

/// A network's captured training steps, one for each batch size. It stays empty unless the
/// workspace is enabled, and all layers are on one back end that captures steps.
class CapturedSteps {
 public:
  explicit CapturedSteps(Engine& engine);

  /// One that has succeeded, and so has made all that a step needs.
  void note_step(Index batch);
  [[nodiscard]] bool can_run(Index batch) const;
  /// Only if `can_run`. The first call for a batch size captures the step.
  StepResult run(const BatchView& batch, const UpdateRule& rule);

 private:
  struct Entry {
    Index batch;
    /// The workspace's count when the entry was made. A later one voids the step's addresses.
    Index arena_moves;
    std::shared_ptr<const Plan> plan{};  ///< whose helpers the step may refer to
    std::unique_ptr<CapturedStep> step{};
    std::unique_ptr<CapturedStep> pixel_step{};  ///< for features that travel as bytes
  };

  /// For inputs like those that are staged.
  [[nodiscard]] std::unique_ptr<CapturedStep> capture(const Plan& plan, UpdateRule::Kind updater);

  Engine& engine_;
  const StepCapturer* capturer_;
  std::list<Entry> entries_;  ///< the most recently used last
  StagedInputs inputs_;
};

}  // namespace lamina
