#include "layers/contract/backend.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "core/team.hpp"
#include "core/text.hpp"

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

template <class T>
class Fork final : public TypedHelper<T> {
 public:
  explicit Fork(Index values) : values_(values) {}

 private:
  void forward(Operands<T> /*step*/) const override {}
  void backward(Operands<T> step) const override {
    for (Index i = 0; i < values_; ++i) step.input_gradient()[i] += step.output_gradient()[i];
  }

  Index values_;
};

}  // namespace

void Backend::clear_padding(const PaddedValue& value) const {
  const bool is_channels_last = value.layout == Layout::nhwc;
  const Index runs = is_channels_last ? 1 : value.channels;
  const std::size_t step_bytes = value.element_bytes * (is_channels_last ? value.channels : 1);
  const Index steps = value.lengths.steps;
  for (Index n = 0; n < value.batch; ++n) {
    const Index length = value.lengths[n];
    for (Index run = n * runs; run < (n + 1) * runs && length < steps; ++run) {
      device().zero(static_cast<std::byte*>(value.memory) + (run * steps + length) * step_bytes,
                    (steps - length) * step_bytes);
    }
  }
}

std::shared_ptr<Sums> Backend::make_sums(const std::shared_ptr<Team>& team) const { return team; }

std::unique_ptr<Helper> Backend::make_fork(const ConversionRequest& request) const {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<Fork<T>>(request.batch * request.example.elements());
  });
}

void check_scratch(double bytes) {
  if (bytes >= 0 && bytes <= limits::scratch_bytes) return;
  throw InputError(fmt::format(
      "a layer's working memory is past the limit of {}; use a smaller layer or batch size",
      format_bytes(limits::scratch_bytes)));
}

HelperChoice make_identity(const HelperRequest& request) {
  return std::make_unique<Identity>(request.input_layout);
}

std::unique_ptr<Helper> Backend::make_conversion(const ConversionRequest& /*request*/) const {
  throw Error(fmt::format("the {} back end cannot convert between layouts", name()));
}

}  // namespace lamina
