// Compiles one family of kernels for each instruction set: Highway includes this file again for
// each. CMake makes a unit for each family, which names its file, its types and the function to
// define.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include "cpu_helpers/kernels.hpp"
#include "cpu_helpers/simd/normal_tail.hpp"
#include "cpu_helpers/simd/targets.hpp"
#include "cpu_helpers/simd/winograd_matrices.hpp"
#include "layers/builtin/dropout_mask.hpp"
#include "layers/contract/activation_function.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu_helpers/simd/family.inl"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// These are parts of this file, and so have no include guards.
#include "cpu_helpers/simd/lanes.inl"

#include LAMINA_FAMILY_FILE

template <class... Types>
void fill_each(InstructionSet& set) {
  (fill(std::get<Kernels<Types>>(set.tables)), ...);
}

void fill_tables(InstructionSet& set) { fill_each<LAMINA_FAMILY_TYPES>(set); }

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(fill_tables);

void LAMINA_ADD_FAMILY(std::int64_t target, InstructionSet& set) {
  for_target(HWY_DISPATCH_TABLE(fill_tables), target)(set);
}

}  // namespace lamina::cpu
#endif
