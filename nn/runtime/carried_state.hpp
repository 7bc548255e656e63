#pragma once

#include <vector>

#include "nn/plan/plan.hpp"

namespace lamina {

/// What a batch of sequences hands from one pass to the next.
class CarriedState {
 public:
  /// How many steps it stands for.
  [[nodiscard]] Index steps() const { return steps_; }
  void advance(Index steps) { steps_ += steps; }

  /// Goes back to the start of new sequences, and keeps its memory.
  void reset() {
    steps_ = 0;
    for (const Part& part : parts_) part.clear();
  }

  /// Null if the step's helper keeps nothing. It allocates the first time.
  [[nodiscard]] void* of(const Step& step) {
    const std::size_t bytes = step.helper->requirements().state_bytes;
    if (bytes == 0) return nullptr;
    if (std::ssize(parts_) <= step.layers.begin) parts_.resize(step.layers.begin + 1);
    Part& part = parts_[step.layers.begin];
    if (part.buffer.size() < bytes) {
      part = {&step.backend->device(), Buffer(step.backend->device(), bytes)};
      part.clear();
    }
    return part.buffer.data();
  }

 private:
  struct Part {
    const Device* device = nullptr;
    Buffer buffer{};

    void clear() const {
      if (device != nullptr) device->zero(buffer.data(), buffer.size());
    }
  };

  std::vector<Part> parts_;  ///< by layer
  Index steps_ = 0;
};

}  // namespace lamina
