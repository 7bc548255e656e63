#pragma once

#include <memory>
#include <span>

#include <lamina/cpu_options.hpp>
#include "layers/contract/backend.hpp"

namespace lamina {

/// One back end for each instruction set that this machine can run, best first.
[[nodiscard]] std::span<const std::unique_ptr<const Backend>> cpu_backends();

[[nodiscard]] inline const Backend& cpu_backend() { return *cpu_backends().front(); }

/// The best that these settings allow.
[[nodiscard]] const Backend& cpu_backend(const CpuOptions& options, Precision precision);

}  // namespace lamina
