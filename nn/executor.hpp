#pragma once

#include <optional>
#include <vector>

#include "nn/parameters.hpp"
#include "nn/plan.hpp"

namespace lamina {

enum class Direction { forward, backward };

/// One call of one step.
struct StepCall {
  const Plan& plan;
  const Step& step;
  Direction direction;
  const StepMemory& memory;
};

/// Sees every call of a pass, those of dropped steps included, while its memory is alive.
class Probe {
 public:
  virtual ~Probe() = default;

  virtual void before(const StepCall& /*call*/) {}
  virtual void after(const StepCall& /*call*/) {}
};

/// Copies a value of the plan, or its gradient, from `memory` into an NCHW tensor on the host.
[[nodiscard]] Tensor read_value(const Plan& plan, Index value, const void* memory);

/// What one pass takes and gives. The features and labels have been checked.
struct Pass {
  TensorView features;
  std::optional<TensorView> labels{};
  /// If not null, it gets [batch, n_out] values of the network's type.
  void* output = nullptr;
  Probe* probe = nullptr;
};

/// Runs plans, one at a time, and keeps its memory from one to the next. With the workspace
/// enabled, a plan that it has run before allocates nothing.
class Executor {
 public:
  explicit Executor(WorkspaceMode mode) : mode_(mode) {}

  /// Returns the mean loss, or 0 with no labels. A training-mode plan writes the gradient buffers
  /// of `parameters`, and nothing writes their values.
  double run(const Plan& plan, const Parameters& parameters, Index iteration, const Pass& pass);

 private:
  class Run;

  struct OwnedArena {
    const Device* device = nullptr;
    Buffer buffer{};
  };

  WorkspaceMode mode_;
  std::vector<OwnedArena> arenas_;
  std::vector<std::byte*> arena_starts_;  ///< in the order of the current plan's arenas
  std::vector<Buffer> separate_blocks_;
  std::vector<void*> inputs_;
  std::vector<void*> input_gradients_;
  Tensor features_;
  Tensor targets_;
  Tensor losses_;
};

}  // namespace lamina
