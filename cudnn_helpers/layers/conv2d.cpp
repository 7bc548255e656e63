#include <fmt/core.h>

#include <algorithm>

#include "cudnn_helpers/layers/convolution.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"
#include "cudnn_helpers/layers/extended_input.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ConvHelper final : public GpuHelper<T> {
 public:
  ConvHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context),
        convolution_(request, context.options),
        input_(request, 0, this->needs_),
        bias_(request),
        activation_(request, this->needs_) {
    if (context.options.tf32 && request.dtype == DType::float32) this->needs_.algorithm = "TF32";
    choose(forward_, "forward", request, context);
    if (request.backward) choose(weight_gradient_, "filter", request, context);
    if (request.input_gradient) choose(input_gradient_, "data", request, context);
    forward_workspace_ =
        Slot<std::byte>(this->needs_.forward_scratch_bytes, forward_.workspace_bytes);
    backward_workspace_ = Slot<std::byte>(
        this->needs_.backward_scratch_bytes,
        std::max(weight_gradient_.workspace_bytes, input_gradient_.workspace_bytes));
  }

 private:
  template <class Id>
  void choose(Algorithm<Id>& algorithm, std::string_view pass, const HelperRequest& request,
              const Context& context) {
    algorithm = choose_algorithm<Id>(request, context);
    std::string& words = this->needs_.algorithm;
    words += fmt::format("{}{} {}", words.empty() ? "" : ", ", pass, algorithm.name);
  }

  void forward(const LockedQueue& queue, Operands<T> step) const override {
    const auto& [x, w, operation, y] = convolution_;
    T* result = activation_.input(step);
    check(cudnnConvolutionForward(queue.cudnn(), &one<T>, x, input_.for_forward(queue, step), w,
                                  step.parameter(weight_name), operation, forward_.id,
                                  forward_workspace_.in(step.scratch()), forward_.workspace_bytes,
                                  &zero<T>, y, result),
          "run a convolution");
    bias_.add(queue, step, result);
    activation_.forward(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    const T* dy = activation_.backward(queue, step);
    bias_.backward(queue, step, dy);
    backward_filter(queue, step, dy);
    if (step.input_gradient() == nullptr) return;
    input_.write_gradient(queue, step, [&](T* dx) { backward_data(queue, step, dy, dx); });
  }

  void backward_filter(const LockedQueue& queue, Operands<T> step, const T* dy) const {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionBackwardFilter(
              queue.cudnn(), &one<T>, x, input_.for_backward(queue, step), y, dy, operation,
              weight_gradient_.id, backward_workspace_.in(step.scratch()),
              weight_gradient_.workspace_bytes, &zero<T>, w, step.gradient(weight_name)),
          "compute a convolution's weight gradient");
  }

  void backward_data(const LockedQueue& queue, Operands<T> step, const T* dy, T* dx) const {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionBackwardData(queue.cudnn(), &one<T>, w, step.parameter(weight_name), y,
                                       dy, operation, input_gradient_.id,
                                       backward_workspace_.in(step.scratch()),
                                       input_gradient_.workspace_bytes, &zero<T>, x, dx),
          "compute a convolution's input gradient");
  }

  Convolution convolution_;
  ExtendedInput<T> input_;
  Bias<T> bias_;
  FinalActivation<T> activation_;
  Algorithm<cudnnConvolutionFwdAlgo_t> forward_;
  Algorithm<cudnnConvolutionBwdFilterAlgo_t> weight_gradient_;
  Algorithm<cudnnConvolutionBwdDataAlgo_t> input_gradient_;
  Slot<std::byte> forward_workspace_;
  Slot<std::byte> backward_workspace_;
};

}  // namespace

HelperChoice make_conv2d(const HelperRequest& request, const Context& context) {
  if (request.mode == Mode::training && !request.backward) {
    // A layer's back end is chosen from a request like this one. If cuDNN has no algorithm for a
    // backward pass, the layer must be declined now, while another back end can take it.
    (void)choose_algorithm<cudnnConvolutionBwdFilterAlgo_t>(request, context);
    (void)choose_algorithm<cudnnConvolutionBwdDataAlgo_t>(request, context);
  }
  return make_helper<ConvHelper>(request, context);
}

HelperChoice make_depthwise_conv2d(const HelperRequest& request, const Context& context) {
  return make_conv2d(request, context);
}

}  // namespace lamina::cudnn
