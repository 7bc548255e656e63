#include "nn/runtime/executor.hpp"

#include <algorithm>

#include "core/team.hpp"
#include "layers/losses/loss.hpp"
#include "nn/runtime/batch.hpp"

namespace lamina {

/// The state of one pass.
class Executor::Run {
 public:
  Run(Executor& owner, const Plan& plan, const Parameters& parameters, Index iteration,
      const Pass& pass)
      : owner_(owner),
        plan_(plan),
        parameters_(parameters),
        iteration_(iteration),
        pass_(pass),
        features_(stage_features(pass.features, plan.dtype, owner.features_)) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() { owner_.separate_blocks_.clear(); }

  double run() {
    reserve_memory();
    const Value& output = plan_.values[plan_.steps.back().output];
    const Device& device = output.backend->device();
    if (pass_.labels) {
      stage_loss_inputs(*pass_.labels, *plan_.output_layer, plan_.dtype, owner_.targets_);
      if (pass_.share != nullptr)
        scale_loss(*plan_.output_layer, pass_.share->weight(), owner_.targets_);
      const std::span<const std::byte> targets = owner_.targets_.bytes();
      device.upload(address(plan_.targets), targets.data(), targets.size());
    }
    for (Index i = 0; i < std::ssize(plan_.steps); ++i) call(plan_.steps[i], Direction::forward, i);
    for (Index i = std::ssize(plan_.steps) - 1; i >= 0 && plan_.key.backward; --i) {
      const Step& step = plan_.steps[i];
      if (step.runs_backward) call(step, Direction::backward, plan_.backward_time(i));
    }
    if (pass_.output != nullptr) {
      device.download(pass_.output, address(output.data), plan_.bytes_of(output));
    }
    return pass_.labels ? mean_loss(device) : 0;
  }

 private:
  void reserve_memory() {
    if (owner_.mode_ == WorkspaceMode::none) {
      owner_.separate_blocks_.resize(plan_.blocks.size());
      return;
    }
    owner_.arena_starts_.clear();
    for (const auto& [device, bytes] : plan_.arenas) {
      auto arena = std::ranges::find(owner_.arenas_, device, &OwnedArena::device);
      if (arena == owner_.arenas_.end()) arena = owner_.arenas_.insert(arena, {device});
      if (arena->buffer.size() < bytes) {
        ++owner_.arena_moves_;
        arena->buffer = {};  // first, so that the old and the new never exist together
        arena->buffer = Buffer(*device, bytes);
      }
      owner_.arena_starts_.push_back(arena->buffer.data());
    }
  }

  void* address(BlockId id) {
    if (id == no_block) return nullptr;
    const Block& block = plan_.blocks[id];
    if (owner_.mode_ == WorkspaceMode::enabled) {
      return owner_.arena_starts_[block.arena] + block.offset;
    }
    Buffer& buffer = owner_.separate_blocks_[id];
    if (buffer.size() == 0) {
      buffer = Buffer(*plan_.arenas[block.arena].device, block.lifetime.bytes);
    }
    return buffer.data();
  }

  /// Null outside the block's lifetime, so that a helper cannot read what it did not ask to keep.
  void* address_at(BlockId id, Index time) {
    if (id == no_block) return nullptr;
    const Lifetime& lifetime = plan_.blocks[id].lifetime;
    return lifetime.first <= time && time <= lifetime.last ? address(id) : nullptr;
  }

  void* data_at(Index value, Index time) {
    const Index origin = plan_.values[value].origin;
    // Helpers get their inputs as const.
    if (origin == 0) return const_cast<std::byte*>(features_.bytes().data());
    return address_at(plan_.values[origin].data, time);
  }

  StepMemory memory_of(const Step& step, Direction direction, Index time) {
    const bool forward = direction == Direction::forward;
    owner_.inputs_.clear();
    owner_.input_gradients_.clear();
    for (const Index input : step.inputs) {
      owner_.inputs_.push_back(data_at(input, time));
      owner_.input_gradients_.push_back(address_at(plan_.values[input].gradient, time));
    }
    StepMemory memory{.inputs = owner_.inputs_,
                      .output = data_at(step.output, time),
                      .output_gradient = address_at(plan_.values[step.output].gradient, time),
                      .input_gradients = owner_.input_gradients_,
                      .saved = address(step.saved),
                      .scratch = address(forward ? step.forward_scratch : step.backward_scratch),
                      .iteration = iteration_,
                      .share = pass_.share,
                      .first_example = pass_.share == nullptr ? 0 : pass_.share->first};
    if (step.layers.size() > 0) {
      memory.parameters = parameters_.values_of({step.layers.begin, step.layers.begin + 1});
      memory.follower_parameters = parameters_.values_of({step.layers.begin + 1, step.layers.end});
      parameters_.prepared().provide(step, memory);
      if (plan_.key.mode == Mode::training) {
        memory.parameter_gradients = parameters_.gradients_of(step.layers.begin);
      }
    }
    if (&step == &plan_.steps.back() && pass_.labels) {
      memory.targets = address(plan_.targets);
      memory.losses = address(plan_.losses);
    }
    return memory;
  }

  void call(const Step& step, Direction direction, Index time) {
    const StepMemory memory = memory_of(step, direction, time);
    const StepCall event{plan_, step, direction, memory};
    if (pass_.probe == nullptr) {
      event.run();
    } else {
      pass_.probe->call(event);
    }
    if (owner_.mode_ == WorkspaceMode::none) {
      for (const BlockId id : plan_.expiring[time]) owner_.separate_blocks_[id] = {};
    }
  }

  double mean_loss(const Device& device) {
    Tensor& losses = owner_.losses_;
    losses.resize({plan_.key.batch}, plan_.dtype);
    device.download(losses.bytes().data(), address(plan_.losses), losses.bytes().size());
    return mean_of(losses);
  }

  Executor& owner_;
  const Plan& plan_;
  const Parameters& parameters_;
  Index iteration_;
  const Pass& pass_;
  TensorView features_;
};

std::size_t Executor::bytes_on(const Device& device) const {
  const auto arena = std::ranges::find(arenas_, &device, &OwnedArena::device);
  return arena == arenas_.end() ? 0 : arena->buffer.size();
}

void Executor::release_memory() {
  Executor fresh(mode_);
  fresh.arena_moves_ = arena_moves_ + 1;
  *this = std::move(fresh);
}

double Executor::run(const Plan& plan, const Parameters& parameters, Index iteration,
                     const Pass& pass) {
  return Run(*this, plan, parameters, iteration, pass).run();
}

}  // namespace lamina
