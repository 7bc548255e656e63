#include "validation/snapshot.hpp"

#include <algorithm>

#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "validation/recording.hpp"

namespace lamina::validation {

// A bias whose gradient is truly zero holds only rounding, and so does its velocity. Values are
// therefore measured against their layer's others too, and the updater's state against its kind.
Snapshot::Snapshot(const Engine& engine)
    : tensors(tensors_of(engine)), progress(engine.progress()) {
  const DType dtype = engine.graph().dtype();
  const Parameters& parameters = engine.parameters();
  // State is named as in "updater.0.weight.velocity", and each kind has its own units.
  const auto kind_of = [](const std::string& name) { return name.substr(name.rfind('.')); };
  std::map<std::string, double> largest_state;
  for (const auto& [name, tensor] : tensors) {
    const double largest = scales[name] = largest_magnitude(tensor);
    if (parameters.find(name) != nullptr) continue;
    double& of_its_kind = largest_state[kind_of(name)];
    of_its_kind = std::max(of_its_kind, largest);
  }
  for (auto& [name, scale] : scales) {
    if (parameters.find(name) != nullptr) continue;
    scale = scale_among(scale, largest_state[kind_of(name)], dtype);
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
