#pragma once

#include <memory>
#include <span>

#include <lamina/cpu_options.hpp>
#include "layers/contract/backend.hpp"

namespace lamina {
namespace cpu {
struct Bfloat16Unit;
}

/// One back end for each instruction set that this machine can run, best first.
[[nodiscard]] std::span<const std::unique_ptr<const Backend>> cpu_backends();

[[nodiscard]] inline const Backend& cpu_backend() { return *cpu_backends().front(); }

/// The best that these settings allow. With bfloat16 and `options.amx`, the first call asks Linux
/// for a permission that then holds for the whole process.
[[nodiscard]] const Backend& cpu_backend(const CpuOptions& options, Precision precision);

/// The choice for bfloat16 among any `units`, which must outlive the result.
[[nodiscard]] std::unique_ptr<const Backend> make_bfloat16_backend(
    std::span<const cpu::Bfloat16Unit> units, const CpuOptions& options);

}  // namespace lamina
