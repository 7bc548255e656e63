#pragma once

#include <cstddef>

#include "nn/plan/plan.hpp"

namespace lamina {

/// The bytes that running a plan takes.
struct MemoryNeed {
  std::size_t parameters = 0;
  /// Their gradients or, for inference, their prepared forms.
  std::size_t beside_parameters = 0;
  std::size_t updater_state = 0;
  std::size_t workspace = 0;
  /// The caller's batch.
  std::size_t features = 0;

  [[nodiscard]] std::size_t total() const {
    return parameters + beside_parameters + updater_state + workspace + features;
  }
};

/// On one device, or on all of them if it is null.
[[nodiscard]] MemoryNeed memory_need(const Blueprint& blueprint, const Plan& plan,
                                     const Device* device = nullptr);

/// Throws an InputError that gives the size needed, and a batch size that would fit, unless the
/// plan fits on `device`. `held` is how much of it is there already.
void require_room(const Blueprint& blueprint, const Plan& plan, const Device& device,
                  std::size_t held);

}  // namespace lamina
