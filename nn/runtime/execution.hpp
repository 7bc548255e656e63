#pragma once

// The one place where a plan's steps meet their memory and are called.

#include <vector>

#include "core/pixel_device.hpp"
#include "nn/runtime/carried_state.hpp"
#include "nn/runtime/parameters.hpp"
#include "nn/runtime/probe.hpp"

namespace lamina {

/// The memory in which plans run, one at a time. It is kept from one to the next, so when it is
/// enabled, a plan that has run in it before allocates nothing.
class Workspace {
 public:
  explicit Workspace(WorkspaceMode mode) : mode_(mode) {}

  [[nodiscard]] std::size_t bytes_on(const Device& device) const;
  void release_memory();
  /// How often it has freed an arena, and so voided the addresses of earlier passes.
  [[nodiscard]] Index arena_moves() const { return arena_moves_; }

 private:
  friend class Execution;

  struct OwnedArena {
    const Device* device = nullptr;
    Buffer buffer{};
  };

  void reserve(const Plan& plan);
  [[nodiscard]] void* address(const Plan& plan, BlockId id);
  /// A copy on the GPU, which lasts until the next.
  [[nodiscard]] const Index* place_lengths(const Device& device, std::span<const Index> lengths);
  /// Frees the blocks that are dead after `time`, if each has an allocation of its own.
  void expire(const Plan& plan, Index time);

  WorkspaceMode mode_;
  std::vector<OwnedArena> arenas_;
  Index arena_moves_ = 0;
  std::vector<std::byte*> arena_starts_;  ///< in the order of the current plan's arenas
  std::vector<Buffer> separate_blocks_;
  Buffer device_lengths_;
  /// The lists of addresses that the current call's StepMemory points to.
  std::vector<void*> inputs_;
  std::vector<void*> input_gradients_;
};

/// The device that can take a plan's features as bytes, or null if the host must scale them.
[[nodiscard]] const PixelDevice* pixel_device_of(const Plan& plan);

/// What the calls of a pass know beyond their values.
struct PassContext {
  Index iteration = 0;
  /// If it is given, the loss and the gradients are this rank's terms of the whole batch's.
  const BatchShare* share = nullptr;
  Probe* probe = nullptr;
  StepRunner* runner = nullptr;
  /// One for each example, or none if no example is padded. The inputs hold zeros past them.
  std::span<const Index> lengths{};
  /// For a plan with `state_steps`. The caller advances it after the pass.
  CarriedState* state = nullptr;
};

/// One pass of a plan: give it its inputs, run it, and read its outputs. Unless the plan only
/// predicts, it writes the gradient buffers of the parameters. Nothing writes their values.
class Execution {
 public:
  Execution(Workspace& workspace, const Plan& plan, const Parameters& parameters,
            const PassContext& context);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  /// From NCHW on the host. Borrowed values must outlive the pass. Features may be pixels in bytes
  /// if the plan has a pixel device.
  void give(const PlanInput& input, TensorView values);
  /// On the value's own device, and in its own layout.
  [[nodiscard]] void* address_of(const PlanInput& input);
  [[nodiscard]] void* address_of(const PlanOutput& output);
  /// Sets every byte of the plan's blocks. It comes before the inputs are given.
  void fill_memory(unsigned char byte);

  void call(Index step, Direction direction);
  void forward();
  /// It does nothing if the plan has no backward pass.
  void backward();

 private:
  [[nodiscard]] void* address_at(BlockId id, Index time);
  [[nodiscard]] void* data_at(Index value, Index time);
  [[nodiscard]] void* gradient_at(Index value, Index time);
  [[nodiscard]] StepMemory memory_of(const Step& step, Direction direction, Index time);
  void add_parameters(const Step& step, StepMemory& memory) const;
  void add_sequences(const Step& step, StepMemory& memory) const;

  Workspace& workspace_;
  const Plan& plan_;
  const Parameters& parameters_;
  PassContext context_;
  const Index* gpu_lengths_ = nullptr;
  const void* borrowed_ = nullptr;  ///< a plan borrows at most one value
};

}  // namespace lamina
