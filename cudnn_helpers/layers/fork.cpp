// The step that a plan adds where several others read one value.

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ForkHelper final : public GpuHelper<T> {
 public:
  ForkHelper(const ConversionRequest& request, const Context& context)
      : GpuHelper<T>(context), values_(request.example.batched(request.batch).elements()) {}

 private:
  void forward(const LockedQueue& /*queue*/, Operands<T> /*step*/) const override {}
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* total = step.input_gradient();
    queue.launch(values_, AddValues<T>{total, step.output_gradient(), total});
  }

  Index values_;
};

}  // namespace

std::unique_ptr<Helper> make_fork(const ConversionRequest& request, const Context& context) {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<ForkHelper<T>>(request, context);
  });
}

}  // namespace lamina::cudnn
