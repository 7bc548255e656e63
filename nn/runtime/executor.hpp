#pragma once

#include <optional>
#include <vector>

#include "nn/runtime/batch.hpp"
#include "nn/runtime/execution.hpp"

namespace lamina {

/// What one pass takes from the host, and where its outputs go. The inputs have been checked, and
/// an output whose place is null is not fetched.
struct Pass {
  BatchView batch;
  std::optional<TensorView> output_gradient{};
  // Each has room for a batch in the network's type, with the steps that the features call for.
  void* output = nullptr;
  void* losses = nullptr;
  void* feature_gradient = nullptr;
  /// It gains one for each layer, in their order.
  std::vector<Tensor>* layer_outputs = nullptr;

  const BatchShare* share = nullptr;
  Probe* probe = nullptr;
  StepRunner* runner = nullptr;
  /// It multiplies the examples' losses, and so all gradients. The mean loss is divided by it
  /// again.
  double loss_scale = 1;
  /// For a plan with `state_steps`. The pass advances it.
  CarriedState* state = nullptr;
};

/// Runs whole passes from and to the host, one at a time, and keeps its memory between them.
class Executor {
 public:
  explicit Executor(WorkspaceMode mode) : workspace_(mode) {}

  /// Returns the mean loss, or 0 if the plan has none.
  double run(const Plan& plan, const Parameters& parameters, Index iteration, const Pass& pass);

  [[nodiscard]] Workspace& workspace() { return workspace_; }
  [[nodiscard]] const Workspace& workspace() const { return workspace_; }
  void release_memory();

 private:
  void fetch(const Plan& plan, const PlanOutput& output, const void* memory, const Pass& pass);
  /// Copies a value to the host. A sequence gets the steps that `features` call for.
  void download(const Plan& plan, Index value, const void* memory, TensorView features, void* to);

  Workspace workspace_;
  StagedInputs inputs_;
  Tensor losses_;
  Tensor unfitted_;
};

}  // namespace lamina
