#include "nn/runtime/probe.hpp"

namespace lamina {
namespace {

void clear_padding(const StepCall& call, Index index, void* memory) {
  const Value& value = call.plan.values[index];
  if (call.memory.lengths == nullptr || call.step.kind != StepKind::layers) return;
  if (!value.steps || memory == nullptr) return;
  call.step.backend->clear_padding({.memory = memory,
                                    .batch = value.shape[0],
                                    .channels = value.shape[1],
                                    .layout = value.layout,
                                    .element_bytes = bytes_of(1, value.dtype, value.storage),
                                    .lengths = {call.memory.lengths, *value.steps, value.shape[2]},
                                    .device_lengths = call.memory.device_lengths});
}

}  // namespace

void StepCall::run() const {
  if (step.is_dropped()) return;
  if (direction == Direction::forward) {
    step.helper->run_forward(memory);
    clear_padding(*this, step.output, memory.output);
    return;
  }
  // The last step's gradient comes from outside the plan, and a validator may replace any.
  clear_padding(*this, step.output, memory.output_gradient);
  step.helper->run_backward(memory);
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    clear_padding(*this, step.inputs[i], memory.input_gradients[i]);
  }
}

}  // namespace lamina
