#pragma once

// The instruction sets that kernels are compiled for. It comes before any header of Highway's.

#include <cstddef>
#include <cstdint>

#ifndef LAMINA_SKIPPED_TARGETS
#define LAMINA_SKIPPED_TARGETS 0
#endif

// The kernels keep arrays of vectors, which sizeless vectors do not allow, and gain nothing from
// the in-between x86 sets.
#define HWY_DISABLED_TARGETS                                                             \
  (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | \
   LAMINA_SKIPPED_TARGETS)

#include <hwy/targets.h>

namespace lamina::cpu {

/// The entry of a dispatch table for `target`. Highway's own choice is global, and is the host's.
template <class Function, std::size_t Size>
[[nodiscard]] Function for_target(const Function (&table)[Size], std::int64_t target) {
  hwy::ChosenTarget chosen;
  chosen.Update(target);
  return table[Size == 1 ? 0 : chosen.GetIndex()];
}

}  // namespace lamina::cpu
