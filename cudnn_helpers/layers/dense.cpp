#include "cudnn_helpers/layers/epilogue.hpp"
#include "cudnn_helpers/layers/linear.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class DenseHelper final : public GpuHelper<T> {
 public:
  DenseHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, Layout::nchw),
        linear_(request, context, this->needs_),
        epilogue_(request, this->needs_) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    linear_.forward(queue, step, step.input(), step.output(), this->needs_.output_storage);
    epilogue_.forward(queue, step);
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    linear_.backward(queue, step, step.input(), epilogue_.backward(queue, step),
                     step.input_gradient());
  }

  Linear<T> linear_;
  BiasEpilogue<T> epilogue_;
};

}  // namespace

HelperChoice make_dense(const HelperRequest& request, const Context& context) {
  return make_helper<DenseHelper>(request, context);
}

}  // namespace lamina::cudnn
