#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ActivationHelper final : public GpuHelper<T> {
 public:
  ActivationHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        epilogue_(request, Fusion::Reach::none, this->needs_) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    transform(queue, epilogue_.forward(step, step.input()));
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    run_backward_pass(queue, epilogue_.backward(queue, step, step.input_gradient()));
  }

  Epilogue<T> epilogue_;
};

}  // namespace

HelperChoice make_activation(const HelperRequest& request, const Context& context) {
  if (request.layer->activation == Activation::identity) return make_identity(request);
  return make_helper<ActivationHelper>(request, context);
}

}  // namespace lamina::cudnn
