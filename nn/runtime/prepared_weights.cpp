#include "nn/runtime/prepared_weights.hpp"

namespace lamina {

void PreparedWeights::provide(const Step& step, StepMemory& memory) {
  const Requirements& needs = step.helper->requirements();
  if (needs.prepared_bytes == 0) return;
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[{step.layers.begin, step.layers.end, needs.input_layout,
                           needs.prepared_bytes, std::hash<std::string>{}(needs.algorithm)}];
  if (entry.buffer.size() == 0) entry.buffer = Buffer(step.backend->device(), needs.prepared_bytes);
  memory.prepared = entry.buffer.data();
  if (entry.is_fresh) return;
  step.helper->run_prepare(memory);
  entry.is_fresh = true;
  entry.is_fixed = step.is_fixed;
}

void PreparedWeights::mark_stale() {
  for (auto& item : entries_) item.second.is_fresh = false;
}

void PreparedWeights::mark_trained_stale() {
  for (auto& item : entries_) item.second.is_fresh &= item.second.is_fixed;
}

}  // namespace lamina
