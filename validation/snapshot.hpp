#pragma once

#include <map>
#include <memory>
#include <string>

#include "nn/runtime/engine.hpp"

namespace lamina::validation {

/// All that training changes in a network.
struct Snapshot {
  explicit Snapshot(const Engine& engine);

  /// A network in this state.
  [[nodiscard]] std::unique_ptr<Engine> restore(const Blueprint& blueprint) const;

  /// Named as in a model file.
  NamedTensors tensors;
  /// What differences from each tensor are measured against.
  std::map<std::string, double> scales;
  NetworkProgress progress;
};

}  // namespace lamina::validation
