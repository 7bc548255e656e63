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
    if (const Factory built_in = factory_for(request.layer->built_in_type())) {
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

constexpr std::string_view no_unit =
    "this processor has no instructions that multiply bfloat16 faster than float32, so the "
    "operands are rounded and multiplied in float32";

}  // namespace
}  // namespace cpu

std::span<const std::unique_ptr<const Backend>> cpu_backends() {
  static const auto backends = [] {
    std::vector<std::unique_ptr<const Backend>> made;
    for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
      made.push_back(std::make_unique<cpu::CpuBackend>(set, std::string(cpu::no_unit)));
    }
    return made;
  }();
  return backends;
}

const Backend& cpu_backend(const CpuOptions& options, Precision precision) {
  if (precision != Precision::bfloat16) return cpu_backend();
  if (options.amx) {
    static const auto with_amx = make_bfloat16_backend(cpu::bfloat16_units(), options);
    return *with_amx;
  }
  static const auto usual = make_bfloat16_backend(cpu::bfloat16_units(), options);
  return *usual;
}

std::unique_ptr<const Backend> make_bfloat16_backend(std::span<const cpu::Bfloat16Unit> units,
                                                     const CpuOptions& options) {
  cpu::InstructionSet set = cpu::instruction_sets().front();
  std::string obstacle(cpu::no_unit);
  for (const cpu::Bfloat16Unit& unit : units) {
    if (unit.is_opt_in && !options.amx) {
      obstacle = fmt::format(
          "the kernel for {} has only been tested through an emulation, so it is off unless "
          "runtime.cpu.amx is true",
          unit.name);
    } else if (!unit.enable()) {
      obstacle = fmt::format("the system refused the use of {}", unit.name);
    } else {
      set.bfloat16_unit = &unit;
      return std::make_unique<cpu::CpuBackend>(set, "");
    }
  }
  return std::make_unique<cpu::CpuBackend>(set, obstacle);
}

}  // namespace lamina
