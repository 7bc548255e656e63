// The step that a plan adds where a value changes its layout or its storage.

#include "cudnn_helpers/layers/conversion.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ConversionHelper final : public GpuHelper<T> {
 public:
  ConversionHelper(const ConversionRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.to),
        converter_(request.example.batched(request.batch),
                   request.changes_layout ? std::optional(request.to) : std::nullopt,
                   request.storage, request.new_storage) {
    this->needs_.algorithm = request.to == Layout::nhwc ? "to NHWC" : "to NCHW";
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    converter_.forward(queue, step.input(), step.output());
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    converter_.backward(queue, step.output_gradient(), step.input_gradient());
  }

  Converter<T> converter_;
};

}  // namespace

std::unique_ptr<Helper> make_conversion(const ConversionRequest& request, const Context& context) {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<ConversionHelper<T>>(request, context);
  });
}

}  // namespace lamina::cudnn
