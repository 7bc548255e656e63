#include "cpu_helpers/cpu_backend.hpp"

#include <vector>

#include "cpu_helpers/helper_table.hpp"
#include "optim/update_kernel.hpp"

namespace lamina {
namespace cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const InstructionSet& set) : set_(set), update_(make_update_kernel(set)) {}

  [[nodiscard]] std::string_view name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override { return std::string(set_.name); }

  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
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
  const InstructionSet& set_;
  std::unique_ptr<UpdateKernel> update_;
};

}  // namespace
}  // namespace cpu

std::span<const std::unique_ptr<const Backend>> cpu_backends() {
  static const auto backends = [] {
    std::vector<std::unique_ptr<const Backend>> made;
    for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
      made.push_back(std::make_unique<cpu::CpuBackend>(set));
    }
    return made;
  }();
  return backends;
}

const Backend& cpu_backend(const CpuOptions& /*options*/, Precision /*precision*/) {
  return cpu_backend();
}

}  // namespace lamina
