#pragma once

namespace lamina {

/// The `runtime.cpu` section of a config.
struct CpuOptions {
  /// Lets the precision bfloat16 use AMX, where the processor has it. That kernel has only been
  /// tested through an emulation, so run `lamina validate` first. AMX needs a permission that then
  /// holds for the whole process.
  bool amx = false;

  friend bool operator==(const CpuOptions&, const CpuOptions&) = default;
};

}  // namespace lamina
