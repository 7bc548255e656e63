#include "nn/runtime/execution.hpp"

#include <algorithm>

#include "core/team.hpp"
#include "nn/runtime/values.hpp"

namespace lamina {

std::size_t Workspace::bytes_on(const Device& device) const {
  const auto arena = std::ranges::find(arenas_, &device, &OwnedArena::device);
  return arena == arenas_.end() ? 0 : arena->buffer.size();
}

void Workspace::release_memory() {
  arenas_.clear();
  ++arena_moves_;
}

void Workspace::reserve(const Plan& plan) {
  if (mode_ == WorkspaceMode::none) {
    separate_blocks_.resize(plan.blocks.size());
    return;
  }
  arena_starts_.clear();
  for (const auto& [device, bytes] : plan.arenas) {
    auto arena = std::ranges::find(arenas_, device, &OwnedArena::device);
    if (arena == arenas_.end()) arena = arenas_.insert(arena, {device});
    if (arena->buffer.size() < bytes) {
      ++arena_moves_;
      arena->buffer = {};  // first, so that the old and the new never exist together
      arena->buffer = Buffer(*device, bytes);
    }
    arena_starts_.push_back(arena->buffer.data());
  }
}

void* Workspace::address(const Plan& plan, BlockId id) {
  const Block& block = plan.blocks[id];
  if (mode_ == WorkspaceMode::enabled) return arena_starts_[block.arena] + block.offset;
  Buffer& buffer = separate_blocks_[id];
  if (buffer.size() == 0) buffer = Buffer(*plan.arenas[block.arena].device, block.lifetime.bytes);
  return buffer.data();
}

const Index* Workspace::place_lengths(const Device& device, std::span<const Index> lengths) {
  if (device_lengths_.size() < lengths.size_bytes()) {
    device_lengths_ = Buffer(device, lengths.size_bytes());
  }
  device.upload(device_lengths_.data(), lengths.data(), lengths.size_bytes());
  return reinterpret_cast<const Index*>(device_lengths_.data());
}

void Workspace::expire(const Plan& plan, Index time) {
  if (mode_ == WorkspaceMode::enabled) return;
  for (const BlockId id : plan.expiring[time]) separate_blocks_[id] = {};
}

const PixelDevice* pixel_device_of(const Plan& plan) {
  const Value& features = plan.values[plan.value_of(PlanInput::Role::features)];
  if (features.layout != Layout::nchw) return nullptr;
  return dynamic_cast<const PixelDevice*>(&features.backend->device());
}

Execution::Execution(Workspace& workspace, const Plan& plan, const Parameters& parameters,
                     const PassContext& context)
    : workspace_(workspace), plan_(plan), parameters_(parameters), context_(context) {
  workspace.reserve(plan);
  for (const Arena& arena : plan.arenas) {
    if (context.lengths.empty() || arena.device == &host_device()) continue;
    gpu_lengths_ = workspace.place_lengths(*arena.device, context.lengths);
  }
}

Execution::~Execution() { workspace_.separate_blocks_.clear(); }

void Execution::give(const PlanInput& input, TensorView values) {
  const bool are_features = input.role == PlanInput::Role::features;
  const PixelDevice* scaler =
      are_features && values.dtype() == DType::uint8 ? pixel_device_of(plan_) : nullptr;
  if (are_features && plan_.values[input.value].is_borrowed) {
    borrowed_ = values.bytes().data();
  } else if (scaler != nullptr) {
    scaler->upload_pixels(address_of(input), plan_.dtype, values.values<std::uint8_t>());
  } else {
    write_value(plan_, input.value, values, address_of(input));
  }
}

void* Execution::address_of(const PlanInput& input) {
  const bool is_gradient = input.role == PlanInput::Role::output_gradient;
  return is_gradient ? gradient_at(input.value, 0) : data_at(input.value, 0);
}

void* Execution::address_of(const PlanOutput& output) {
  const bool is_gradient = output.role == PlanOutput::Role::feature_gradient;
  return is_gradient ? gradient_at(output.value, output.time) : data_at(output.value, output.time);
}

void Execution::fill_memory(unsigned char byte) {
  for (BlockId id = 0; id < std::ssize(plan_.blocks); ++id) {
    const Block& block = plan_.blocks[id];
    if (block.lifetime.bytes == 0) continue;
    plan_.arenas[block.arena].device->fill(workspace_.address(plan_, id), byte,
                                           block.lifetime.bytes);
  }
}

/// Null outside the block's lifetime, so that a helper cannot read what it did not ask to keep.
void* Execution::address_at(BlockId id, Index time) {
  if (id == no_block) return nullptr;
  const Lifetime& lifetime = plan_.blocks[id].lifetime;
  return lifetime.first <= time && time <= lifetime.last ? workspace_.address(plan_, id) : nullptr;
}

void* Execution::data_at(Index value, Index time) {
  const Value& origin = plan_.values[plan_.values[value].origin];
  // Helpers get their inputs as const.
  return origin.is_borrowed ? const_cast<void*>(borrowed_) : address_at(origin.data, time);
}

void* Execution::gradient_at(Index value, Index time) {
  return address_at(plan_.values[value].gradient, time);
}

StepMemory Execution::memory_of(const Step& step, Direction direction, Index time) {
  const bool forward = direction == Direction::forward;
  workspace_.inputs_.clear();
  workspace_.input_gradients_.clear();
  for (const Index input : step.inputs) {
    workspace_.inputs_.push_back(data_at(input, time));
    workspace_.input_gradients_.push_back(gradient_at(input, time));
  }
  StepMemory memory{
      .inputs = workspace_.inputs_,
      .output = data_at(step.output, time),
      .output_gradient = gradient_at(step.output, time),
      .input_gradients = workspace_.input_gradients_,
      .saved = address_at(step.saved, time),
      .scratch = {address_at(forward ? step.forward_scratch : step.backward_scratch, time),
                  static_cast<std::byte*>(address_at(plan_.worker_scratch, time)),
                  plan_.worker_stride},
      .iteration = context_.iteration,
      .share = context_.share,
      .first_example = context_.share == nullptr ? 0 : context_.share->first};
  if (const auto& loss = step.loss) {
    memory.loss = {data_at(loss->targets, time), data_at(loss->weights, time),
                   data_at(loss->class_weights, time), data_at(loss->losses, time)};
  }
  if (step.kind == StepKind::layers) {
    add_parameters(step, memory);
    add_sequences(step, memory);
  }
  return memory;
}

void Execution::add_sequences(const Step& step, StepMemory& memory) const {
  if (!context_.lengths.empty()) {
    memory.lengths = context_.lengths.data();
    memory.device_lengths =
        &step.backend->device() == &host_device() ? memory.lengths : gpu_lengths_;
  }
  if (context_.state != nullptr) {
    memory.state = context_.state->of(step);
    memory.first_step = context_.state->steps();
  }
}

void Execution::add_parameters(const Step& step, StepMemory& memory) const {
  const auto layers = plan_.graph->layers().subspan(step.layers.begin, step.layers.size());
  memory.parameter_specs = layers.front().parameters;
  memory.parameters = parameters_.values_of(layers.front().index);
  for (const Layer& follower : layers.subspan(1)) {
    if (follower.parameters.empty()) continue;
    memory.follower_specs = follower.parameters;
    memory.follower_parameters = parameters_.values_of(follower.index);
  }
  parameters_.prepared().provide(step, memory);
  if (!plan_.key.only_predicts()) {
    memory.parameter_gradients = parameters_.gradients_of(layers.front().index);
  }
}

void Execution::call(Index step, Direction direction) {
  const Index time = direction == Direction::forward ? step : plan_.backward_time(step);
  const StepMemory memory = memory_of(plan_.steps[step], direction, time);
  const StepCall event{plan_, plan_.steps[step], direction, memory};
  if (context_.probe != nullptr) context_.probe->before(event);
  if (context_.runner == nullptr) {
    event.run();
  } else {
    context_.runner->call(event);
  }
  if (context_.probe != nullptr) context_.probe->after(event);
  workspace_.expire(plan_, time);
}

void Execution::forward() {
  for (Index i = 0; i < std::ssize(plan_.steps); ++i) call(i, Direction::forward);
}

void Execution::backward() {
  for (Index i = std::ssize(plan_.steps) - 1; i >= 0; --i) {
    if (plan_.steps[i].runs_backward) call(i, Direction::backward);
  }
}

}  // namespace lamina
