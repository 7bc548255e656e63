// The step that a plan adds where several others read one value.

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ForkHelper final : public GpuHelper<T> {
 public:
  ForkHelper(const ConversionRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.to),
        grid_(grid_of({1, request.example.batched(request.batch).elements()}, request.dtype,
                      request.to, request.storage)) {}

 private:
  void forward(const LockedQueue& /*queue*/, Operands<T> /*step*/) const override {}
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* total = step.input_gradient();
    queue.launch(grid_.packs(), Transform<T>{grid_, total, total, {}, step.output_gradient()});
  }

  Grid grid_;
};

}  // namespace

std::unique_ptr<Helper> make_fork(const ConversionRequest& request, const Context& context) {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<ForkHelper<T>>(request, context);
  });
}

}  // namespace lamina::cudnn
