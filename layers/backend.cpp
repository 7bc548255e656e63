#include "layers/backend.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>

namespace lamina {
namespace {

class Identity final : public Helper {
 public:
  explicit Identity(Layout layout) {
    needs_ = {.input_layout = layout,
              .output_layout = layout,
              .is_identity = true,
              .algorithm = "dropped"};
  }
  void run_forward(const StepMemory& /*memory*/) const override {}
  void run_backward(const StepMemory& /*memory*/) const override {}
};

}  // namespace

HelperChoice make_identity(const HelperRequest& request) {
  return std::make_unique<Identity>(request.input_layout);
}

std::unique_ptr<Helper> Backend::make_conversion(const ConversionRequest& /*request*/) const {
  throw Error(fmt::format("the {} back end cannot convert between layouts", name()));
}

}  // namespace lamina
