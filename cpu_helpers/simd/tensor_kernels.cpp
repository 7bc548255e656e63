// Compiles the tensor operations once for each instruction set: Highway includes this file again
// for each.

#include "cpu_helpers/tensor_ops/tensor_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "cpu_helpers/kernels.hpp"
#include "cpu_helpers/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu_helpers/simd/tensor_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// These are parts of this file, and so have no include guards. Each may use those before it.
#include "cpu_helpers/simd/lanes.inl"

#include "cpu_helpers/simd/order_keys.inl"
#include "cpu_helpers/simd/power.inl"
#include "cpu_helpers/simd/scalar_ops.inl"

template <class T>
TensorKernels<T> tensor_kernel_table() {
  return {.lanes = lanes<T>,
          .apply_scalar = apply_scalar<T>,
          .make_keys = make_keys<T>,
          .group_maxima = group_maxima<OrderKey<T>>,
          .find_at_least = find_at_least<OrderKey<T>>,
          .sort_few = sort_few<OrderKey<T>>};
}

TensorKernelSet tensor_kernel_set() {
  return {hwy::TargetName(HWY_TARGET),
          {tensor_kernel_table<float>(), tensor_kernel_table<double>()}};
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(tensor_kernel_set);

std::span<const TensorKernelSet> tensor_kernel_sets() {
  static const std::vector<TensorKernelSet> sets = [] {
    std::vector<TensorKernelSet> found;
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      found.push_back(for_target(HWY_DISPATCH_TABLE(tensor_kernel_set), target)());
    }
    return found;
  }();
  return sets;
}

}  // namespace lamina::cpu
#endif
