#include "cpu_helpers/cpu_backend.hpp"

#include <fmt/core.h>

#include <string>
#include <utility>
#include <vector>

#include "cpu_helpers/bfloat16/unit.hpp"
#include "cpu_helpers/helper_table.hpp"
#include "optim/update_kernel.hpp"

namespace lamina {
namespace cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  /// `obstacle` says why the set has no unit for bfloat16.
  CpuBackend(InstructionSet set, std::string obstacle)
      : set_(std::move(set)), obstacle_(std::move(obstacle)), update_(make_update_kernel(set_)) {}

  [[nodiscard]] std::string_view name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override {
    if (set_.bfloat16_unit == nullptr) return std::string(set_.name);
    return fmt::format("{} and {}", set_.name, set_.bfloat16_unit->name);
  }
  [[nodiscard]] std::string why_no_gain(Precision precision) const override {
    if (precision != Precision::float16) return obstacle_;
    return "it has no kernels for float16, so it rounds the operands and multiplies them in "
           "float32";
  }

  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
    if (request.precision != Precision::full && request.dtype != DType::float32) {
      return Declined{"it rounds only float32 to a half type"};
    }
    if (const Factory built_in = factory_for(request.layer->config.type())) {
      return built_in(request, set_);
    }
    const HelperFactory registered = layer_type(request.layer->config.type()).cpu_helper;
    if (registered) return registered(request);
    return Declined{"it has no helper for this type of layer"};
  }

  [[nodiscard]] std::unique_ptr<Helper> make_fork(const ConversionRequest& request) const override {
    return cpu::make_fork(request, set_);
  }
  [[nodiscard]] std::unique_ptr<Helper> make_conversion(
      const ConversionRequest& request) const override {
    return make_transpose(request, set_);
  }
  [[nodiscard]] const UpdateKernel& update_kernel() const override { return *update_; }

 private:
  InstructionSet set_;
  std::string obstacle_;
  std::unique_ptr<UpdateKernel> update_;
};

bool wants_a_unit(const CpuOptions& options, Precision precision) {
  return options.native_bfloat16 && precision == Precision::bfloat16;
}

std::string why_no_unit(std::span<const Bfloat16Unit> units, bool was_wanted) {
  if (units.empty()) {
    return "this processor has neither AMX nor AVX512-BF16, so the operands are rounded and "
           "multiplied in float32";
  }
  if (was_wanted) return fmt::format("the system refused the use of {}", units.front().name);
  return fmt::format(
      "the kernels for {} have only been tested through an emulation, so they are off unless "
      "runtime.cpu.native_bfloat16 is true",
      units.front().name);
}

}  // namespace
}  // namespace cpu

std::span<const std::unique_ptr<const Backend>> cpu_backends() {
  static const auto backends = [] {
    std::vector<std::unique_ptr<const Backend>> made;
    for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
      made.push_back(
          std::make_unique<cpu::CpuBackend>(set, cpu::why_no_unit(cpu::bfloat16_units(), false)));
    }
    return made;
  }();
  return backends;
}

const Backend& cpu_backend(const CpuOptions& options, Precision precision) {
  if (!cpu::wants_a_unit(options, precision)) return cpu_backend();
  static const auto native = make_cpu_backend(cpu::bfloat16_units(), options, precision);
  return *native;
}

std::unique_ptr<const Backend> make_cpu_backend(std::span<const cpu::Bfloat16Unit> units,
                                                const CpuOptions& options, Precision precision) {
  cpu::InstructionSet set = cpu::instruction_sets().front();
  const bool is_wanted = cpu::wants_a_unit(options, precision);
  for (const cpu::Bfloat16Unit& unit : units) {
    if (!is_wanted || !unit.enable()) continue;
    set.bfloat16_unit = &unit;
    return std::make_unique<cpu::CpuBackend>(set, "");
  }
  return std::make_unique<cpu::CpuBackend>(set, cpu::why_no_unit(units, is_wanted));
}

}  // namespace lamina
