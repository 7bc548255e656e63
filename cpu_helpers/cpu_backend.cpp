#include "cpu_helpers/cpu_backend.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include <lamina/layers.hpp>
#include "cpu_helpers/helpers.hpp"
#include "optim/update_kernel.hpp"

namespace lamina {
namespace cpu {
namespace {

struct Entry {
  std::string_view type;
  HelperChoice (*factory)(const HelperRequest&, const InstructionSet&);
};

constexpr std::array table{
    Entry{ActivationLayer::type, make_activation},
    Entry{Add::type, make_add},
    Entry{BatchNorm::type, make_batch_norm},
    Entry{Concat::type, make_assembly},
    Entry{Conv2D::type, make_conv2d},
    Entry{Dense::type, make_dense},
    Entry{DepthwiseConv2D::type, make_conv2d},
    Entry{Dropout::type, make_dropout},
    Entry{GlobalPool::type, make_global_pool},
    Entry{LossLayer::type, make_loss},
    Entry{LRN::type, make_lrn},
    Entry{Output::type, make_output},
    Entry{Pool2D::type, make_pool2d},
    Entry{TileAssembly::type, make_assembly},
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const InstructionSet& set) : set_(set), update_(make_update_kernel(set)) {}

  [[nodiscard]] std::string_view name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override { return std::string(set_.name); }

  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
    const auto* entry = std::ranges::find(table, request.layer->config.type(), &Entry::type);
    if (entry != table.end()) return entry->factory(request, set_);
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

}  // namespace lamina
