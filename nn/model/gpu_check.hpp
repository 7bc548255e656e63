#pragma once

#include "nn/plan/backends.hpp"

namespace lamina {

/// The blueprint of a network that is about to be used. Unless `cudnn.check` is off, it keeps off
/// the GPU what a short trial does not prove there, and its warnings say so.
///
/// The trial is the validator's work, so validation/gpu_check.cpp defines this. It is the one call
/// from this folder to a later one.
[[nodiscard]] Blueprint checked_blueprint(const NetworkConfig& network,
                                          const RuntimeConfig& runtime);

}  // namespace lamina
