#include <limits>

#include "cudnn_helpers/layers/extended_input.hpp"

namespace lamina::cudnn {
namespace {

Slide slide_of(const WindowAxis& axis) {
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.before};
}

template <class T>
class PoolHelper final : public GpuHelper<T> {
 public:
  PoolHelper(const HelperRequest& request, const Context& context, const Pool2D& settings)
      : GpuHelper<T>(context),
        window_(window_of(*request.layer)),
        outputs_(output_values(request)),
        discounts_padding_(settings.mode == PoolMode::avg && !settings.count_padding &&
                           !is_symmetric(window_)),
        input_(request, settings.mode == PoolMode::max ? -std::numeric_limits<T>::infinity() : 0,
               this->needs_),
        pooling_(describe_pooling(settings, window_)),
        x_(describe_batch(request.dtype, request.batch, input_.example())),
        y_(describe_output(request)) {
    this->needs_.backward_reads_output = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    check(cudnnPoolingForward(queue.cudnn(), pooling_, &one<T>, x_, input_.for_forward(queue, step),
                              &zero<T>, y_, step.output()),
          "run a pooling");
    discount_padding(queue, step.output());
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    discount_padding(queue, step.output_gradient());
    const T* x = input_.for_backward(queue, step);
    input_.write_gradient(queue, step, [&](T* dx) {
      check(cudnnPoolingBackward(queue.cudnn(), pooling_, &one<T>, y_, step.output(), y_,
                                 step.output_gradient(), x_, x, &zero<T>, x_, dx),
            "run a pooling backward");
    });
  }

  /// cuDNN takes the cells that extend the input for a part of the image, so it cannot leave them
  /// out of a mean.
  void discount_padding(const LockedQueue& queue, T* values) const {
    if (!discounts_padding_) return;
    queue.launch(outputs_,
                 DiscountPadding<T>{values, slide_of(window_.rows), slide_of(window_.columns)});
  }

  Window window_;
  Index outputs_;
  bool discounts_padding_;
  ExtendedInput<T> input_;
  PoolingDescriptor pooling_;
  TensorDescriptor x_;
  TensorDescriptor y_;
};

}  // namespace

HelperChoice make_pool2d(const HelperRequest& request, const Context& context) {
  return make_helper<PoolHelper>(request, context, request.layer->settings<Pool2D>());
}

}  // namespace lamina::cudnn
