#pragma once

namespace lamina {

/// The `runtime.cpu` section of a config.
struct CpuOptions {
  /// Lets the precision bfloat16 use AMX or AVX512-BF16, where the processor has them. Those
  /// kernels have only been tested through an emulation, so run `lamina validate` first. AMX needs
  /// a permission that then holds for the whole process.
  bool native_bfloat16 = false;

  friend bool operator==(const CpuOptions&, const CpuOptions&) = default;
};

}  // namespace lamina
