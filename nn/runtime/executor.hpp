#pragma once

#include <optional>
#include <vector>

#include "nn/plan/plan.hpp"
#include "nn/runtime/parameters.hpp"
#include "nn/runtime/probe.hpp"

namespace lamina {

/// What one pass takes and gives. The features and labels have been checked.
struct Pass {
  TensorView features;
  std::optional<TensorView> labels{};
  /// If not null, it gets [batch, n_out] values of the network's type.
  void* output = nullptr;
  Probe* probe = nullptr;
  /// If it is given, the loss and the gradients are this rank's terms of the whole batch's.
  const BatchShare* share = nullptr;
};

/// Runs plans, one at a time, and keeps its memory from one to the next. With the workspace
/// enabled, a plan that it has run before allocates nothing.
class Executor {
 public:
  explicit Executor(WorkspaceMode mode) : mode_(mode) {}

  /// Returns the mean loss, or 0 with no labels. A training-mode plan writes the gradient buffers
  /// of `parameters`, and nothing writes their values.
  double run(const Plan& plan, const Parameters& parameters, Index iteration, const Pass& pass);

  /// What it keeps between runs.
  [[nodiscard]] std::size_t bytes_on(const Device& device) const;
  void release_memory();
  /// How often it has freed an arena, and so voided the addresses of earlier passes.
  [[nodiscard]] Index arena_moves() const { return arena_moves_; }

 private:
  class Run;

  struct OwnedArena {
    const Device* device = nullptr;
    Buffer buffer{};
  };

  WorkspaceMode mode_;
  std::vector<OwnedArena> arenas_;
  Index arena_moves_ = 0;
  std::vector<std::byte*> arena_starts_;  ///< in the order of the current plan's arenas
  std::vector<Buffer> separate_blocks_;
  std::vector<void*> inputs_;
  std::vector<void*> input_gradients_;
  Tensor features_;
  Tensor targets_;
  Tensor losses_;
};

}  // namespace lamina
