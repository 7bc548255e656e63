#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class LrnHelper final : public GpuHelper<T> {
 public:
  LrnHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, Layout::nchw),
        lrn_(describe_lrn(request.layer->settings<LRN>())),
        values_(describe_batch(request.dtype, request.batch, request.layer->output_shape)) {
    // The squares could overflow in half the size.
    this->needs_.input_storage = this->needs_.output_storage = Storage::full;
    this->needs_.algorithm = "cuDNN";
    this->needs_.backward_reads_input = true;
    this->needs_.backward_reads_output = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    check(cudnnLRNCrossChannelForward(queue.cudnn(), lrn_, CUDNN_LRN_CROSS_CHANNEL_DIM1, &one<T>,
                                      values_, step.input(), &zero<T>, values_, step.output()),
          "run an LRN");
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    check(cudnnLRNCrossChannelBackward(queue.cudnn(), lrn_, CUDNN_LRN_CROSS_CHANNEL_DIM1, &one<T>,
                                       values_, step.output(), values_, step.output_gradient(),
                                       values_, step.input(), &zero<T>, values_,
                                       step.input_gradient()),
          "run an LRN backward");
  }

  LrnDescriptor lrn_;
  TensorDescriptor values_;
};

}  // namespace

HelperChoice make_lrn(const HelperRequest& request, const Context& context) {
  if (request.batch > 65'535) throw Unsupported("cuDNN's LRN takes at most 65535 examples");
  return make_helper<LrnHelper>(request, context);
}

}  // namespace lamina::cudnn
