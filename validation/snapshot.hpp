#pragma once

#include <map>
#include <memory>
#include <string>

#include "nn/runtime/engine.hpp"

namespace lamina::validation {

/// All that training changes in a network.
struct Snapshot {
  explicit Snapshot(const Engine& engine) { retake(engine); }

  /// Of the same network, later in its training. It keeps its memory.
  void retake(const Engine& engine);

  /// A network in this state.
  [[nodiscard]] std::unique_ptr<Engine> restore(const Blueprint& blueprint) const;
  void restore(Engine& engine) const;

  /// Named as in a model file.
  NamedTensors tensors;
  /// What differences from each tensor are measured against.
  std::map<std::string, double> scales;
  NetworkProgress progress;
};

/// Copies into `tensor`, which keeps its memory if that is large enough.
void read_into(Tensor& tensor, const TensorSource& source);

}  // namespace lamina::validation
