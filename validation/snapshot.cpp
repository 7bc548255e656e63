#include "validation/snapshot.hpp"

#include <algorithm>

#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "validation/scales.hpp"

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
    const auto entries = parameters.entries_of(layer.index);
    std::vector<double> largest(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) largest[i] = scales[entries[i].name];
    const std::vector<double> raised = parameter_scales(layer, largest, dtype);
    for (std::size_t i = 0; i < entries.size(); ++i) scales[entries[i].name] = raised[i];
  }
  for (auto& item : scales) item.second = std::max(item.second, precision_of(dtype).least_scale);
}

std::unique_ptr<Engine> Snapshot::restore(const Blueprint& blueprint) const {
  auto engine = std::make_unique<Engine>(blueprint);
  restore_tensors(*engine, tensors);
  engine->progress() = progress;
  return engine;
}

}  // namespace lamina::validation
