#include <fmt/core.h>

#include <algorithm>

#include "cudnn_helpers/layers/convolution.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"
#include "cudnn_helpers/layers/extended_input.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ConvHelper final : public CardHelper<T> {
 public:
  ConvHelper(const HelperRequest& request, const Context& context)
      : CardHelper<T>(context),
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

  void forward(const Turn& turn, Operands<T> step) const override {
    const auto& [x, w, operation, y] = convolution_;
    T* result = activation_.input(step);
    check(cudnnConvolutionForward(turn.cudnn(), &one<T>, x, input_.for_forward(turn, step), w,
                                  step.parameter(weight_name), operation, forward_.id,
                                  forward_workspace_.in(step.scratch()), forward_.workspace_bytes,
                                  &zero<T>, y, result),
          "run a convolution");
    bias_.add(turn, step, result);
    activation_.forward(turn, step);
  }

  void backward(const Turn& turn, Operands<T> step) const override {
    const T* dy = activation_.backward(turn, step);
    bias_.backward(turn, step, dy);
    backward_filter(turn, step, dy);
    if (step.input_gradient() == nullptr) return;
    input_.write_gradient(turn, step, [&](T* dx) { backward_data(turn, step, dy, dx); });
  }

  void backward_filter(const Turn& turn, Operands<T> step, const T* dy) const {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionBackwardFilter(
              turn.cudnn(), &one<T>, x, input_.for_backward(turn, step), y, dy, operation,
              weight_gradient_.id, backward_workspace_.in(step.scratch()),
              weight_gradient_.workspace_bytes, &zero<T>, w, step.gradient(weight_name)),
          "compute a convolution's weight gradient");
  }

  void backward_data(const Turn& turn, Operands<T> step, const T* dy, T* dx) const {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionBackwardData(turn.cudnn(), &one<T>, w, step.parameter(weight_name), y, dy,
                                       operation, input_gradient_.id,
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
    // A layer's back end is chosen from such a request, so a missing algorithm must show now.
    (void)choose_algorithm<cudnnConvolutionBwdFilterAlgo_t>(request, context);
    (void)choose_algorithm<cudnnConvolutionBwdDataAlgo_t>(request, context);
  }
  return make_helper<ConvHelper>(request, context);
}

}  // namespace lamina::cudnn
