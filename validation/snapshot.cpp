#include "validation/snapshot.hpp"

#include <algorithm>

#include "nn/model_file.hpp"
#include "validation/recording.hpp"

namespace lamina::validation {

// A bias whose gradient is truly zero holds only rounding, and so does its velocity. Values are
// therefore measured against their layer's others too, and the updater's state against all of it.
Snapshot::Snapshot(const Engine& engine)
    : tensors(tensors_of(engine)), progress(engine.progress()) {
  const DType dtype = engine.graph().dtype();
  const Parameters& parameters = engine.parameters();
  double largest_state = 0;
  for (const auto& [name, tensor] : tensors) {
    const double largest = scales[name] = largest_magnitude(tensor);
    if (parameters.find(name) == nullptr) largest_state = std::max(largest_state, largest);
  }
  for (auto& [name, scale] : scales) {
    if (parameters.find(name) == nullptr) scale = scale_among(scale, largest_state, dtype);
  }
  for (const Layer& layer : engine.graph().layers()) {
    double largest_value = 0;
    double largest_statistic = 0;
    for (const Parameters::Entry& entry : parameters.entries_of(layer.index)) {
      double& largest = entry.spec->is_statistic ? largest_statistic : largest_value;
      largest = std::max(largest, scales[entry.name]);
    }
    for (const Parameters::Entry& entry : parameters.entries_of(layer.index)) {
      const double others =
          entry.spec->is_statistic ? deviation_beside(largest_statistic) : largest_value;
      scales[entry.name] = scale_among(scales[entry.name], others, dtype);
    }
  }
}

std::unique_ptr<Engine> Snapshot::restore(const Blueprint& blueprint) const {
  auto engine = std::make_unique<Engine>(blueprint);
  restore_tensors(*engine, tensors);
  engine->progress() = progress;
  return engine;
}

}  // namespace lamina::validation
