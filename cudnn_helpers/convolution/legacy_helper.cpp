// Convolutions in float64, through cuDNN's legacy calls and in NCHW.

#include <fmt/core.h>

#include "cudnn_helpers/convolution/extended_input.hpp"
#include "cudnn_helpers/convolution/legacy_algorithms.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"
#include "cudnn_helpers/layers/pass_workspace.hpp"

namespace lamina::cudnn {
namespace {

class LegacyConvolution final : public GpuHelper<double> {
 public:
  LegacyConvolution(const HelperRequest& request, const Context& context)
      : GpuHelper(context, request.dtype, Layout::nchw),
        trains_(request.parameter_gradients),
        convolution_(request),
        input_(request, needs_),
        epilogue_(request, needs_) {
    needs_.algorithm.clear();
    choose(forward_, "forward", request, context);
    if (request.backward && trains_) choose(weight_gradient_, "filter", request, context);
    if (request.input_gradient) choose(input_gradient_, "data", request, context);
    workspace_ = {needs_,
                  forward_.workspace_bytes,
                  {weight_gradient_.workspace_bytes, input_gradient_.workspace_bytes}};
  }

 private:
  template <class Id>
  void choose(Algorithm<Id>& algorithm, std::string_view pass, const HelperRequest& request,
              const Context& context) {
    algorithm = choose_algorithm<Id>(request, context);
    std::string& words = needs_.algorithm;
    words += fmt::format("{}{} {}", words.empty() ? "" : ", ", pass, algorithm.name);
  }

  void forward(const LockedQueue& queue, Operands<double> step) const override {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionForward(queue.cudnn(), &one<double>, x, input_.for_forward(queue, step),
                                  w, step.parameter(weight_name), operation, forward_.id,
                                  workspace_.forward(step.scratch()), forward_.workspace_bytes,
                                  &zero<double>, y, step.output()),
          "run a convolution");
    epilogue_.forward(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<double> step) const override {
    const double* dy = epilogue_.backward(queue, step);
    if (trains_) backward_filter(queue, step, dy);
    if (step.input_gradient() == nullptr) return;
    input_.write_gradient(queue, step, [&](double* dx) { backward_data(queue, step, dy, dx); });
  }

  void backward_filter(const LockedQueue& queue, Operands<double> step, const double* dy) const {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionBackwardFilter(
              queue.cudnn(), &one<double>, x, input_.for_backward(queue, step), y, dy, operation,
              weight_gradient_.id, workspace_.backward(step.scratch()),
              weight_gradient_.workspace_bytes, &zero<double>, w, step.gradient(weight_name)),
          "compute a convolution's weight gradient");
  }

  void backward_data(const LockedQueue& queue, Operands<double> step, const double* dy,
                     double* dx) const {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionBackwardData(queue.cudnn(), &one<double>, w, step.parameter(weight_name),
                                       y, dy, operation, input_gradient_.id,
                                       workspace_.backward(step.scratch()),
                                       input_gradient_.workspace_bytes, &zero<double>, x, dx),
          "compute a convolution's input gradient");
  }

  bool trains_;
  Convolution convolution_;
  ExtendedInput input_;
  BiasEpilogue<double> epilogue_;
  Algorithm<cudnnConvolutionFwdAlgo_t> forward_;
  Algorithm<cudnnConvolutionBwdFilterAlgo_t> weight_gradient_;
  Algorithm<cudnnConvolutionBwdDataAlgo_t> input_gradient_;
  PassWorkspace workspace_;
};

}  // namespace

HelperChoice make_legacy_convolution(const HelperRequest& request, const Context& context) {
  return std::make_unique<LegacyConvolution>(request, context);
}

}  // namespace lamina::cudnn
