#include "validation/snapshot.hpp"

#include <algorithm>
#include <cstring>

#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "validation/scales.hpp"

namespace lamina::validation {
namespace {

void copy_tensors(const Parameters& parameters, NamedTensors& tensors) {
  for (const Parameters::Entry& entry : parameters.entries()) {
    read_into(tensors[entry.name], parameters.value_source(entry));
    if (entry.role != Parameters::Role::trained || !parameters.has_state()) continue;
    for (std::size_t slot = 0; slot < parameters.state_names().size(); ++slot) {
      read_into(tensors[state_name(entry, parameters.state_names()[slot])],
                parameters.state_source(entry, slot));
    }
  }
}

}  // namespace

void read_into(Tensor& tensor, const TensorSource& source) {
  tensor.resize(source.shape, source.dtype);
  std::byte* next = tensor.bytes().data();
  source.read([&](TensorView piece) {
    std::memcpy(next, piece.bytes().data(), piece.bytes().size());
    next += piece.bytes().size();
  });
}

// A bias whose gradient is truly zero holds only rounding, and so does its velocity. Values are
// therefore measured against their layer's others too, and the updater's state against its kind.
void Snapshot::retake(const Engine& engine) {
  copy_tensors(engine.parameters(), tensors);
  progress = engine.progress();
  const DType dtype = engine.graph().dtype();
  const Parameters& parameters = engine.parameters();
  // State is named as in "updater.0.weight.velocity", and each kind has its own units.
  const auto kind_of = [](const std::string& name) { return name.substr(name.rfind('.')); };
  std::map<std::string, double> largest_state;
  for (const auto& [name, tensor] : tensors) {
    const double largest = scales[name] = largest_magnitude(tensor, engine.blueprint().threads);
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
  for (auto& item : scales) item.second = std::max(item.second, tolerance_of(dtype).least_scale);
}

std::unique_ptr<Engine> Snapshot::restore(const Blueprint& blueprint) const {
  auto engine = std::make_unique<Engine>(blueprint);
  restore(*engine);
  return engine;
}

void Snapshot::restore(Engine& engine) const {
  const bool has_state = tensors.size() > engine.parameters().entries().size();
  if (!has_state) engine.parameters().zero_state();
  restore_tensors(engine, tensors);
  engine.progress() = progress;
}

}  // namespace lamina::validation
