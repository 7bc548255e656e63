#include "cpu_helpers/kernels.hpp"

#include <vector>

#include "cpu_helpers/simd/family_list.hpp"
#include "cpu_helpers/simd/targets.hpp"

namespace lamina::cpu {

std::span<const InstructionSet> instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      InstructionSet& set = found.emplace_back();
      set.name = target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target);
      for (const auto add_family : families) add_family(target, set);
    }
    return found;
  }();
  return sets;
}

}  // namespace lamina::cpu
