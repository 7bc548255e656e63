#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ActivationHelper final : public GpuHelper<T> {
 public:
  ActivationHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context), function_(request) {
    this->needs_.backward_reads_input = function_.backward_reads_x();
    this->needs_.backward_reads_output = function_.backward_reads_y();
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    function_.forward(queue, step.input(), step.output());
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    function_.backward(queue, step.input(), step.output(), step.output_gradient(),
                       step.input_gradient());
  }

  ActivationFunction<T> function_;
};

}  // namespace

HelperChoice make_activation(const HelperRequest& request, const Context& context) {
  if (request.layer->activation == Activation::identity) return make_identity(request);
  return make_helper<ActivationHelper>(request, context);
}

}  // namespace lamina::cudnn
