#pragma once

#include <array>

#include "cpu_helpers/bfloat16/unit.hpp"

namespace lamina::test {

/// The library's kernels for AMX and AVX512-BF16, over plain code that does what Intel's manual
/// says of each instruction. They take every shape.
[[nodiscard]] const std::array<cpu::Bfloat16Unit, 2>& emulated_units();

/// How often, since the last call, a processor would have faulted or a thread kept its tiles.
[[nodiscard]] int take_emulation_faults();

}  // namespace lamina::test
