// Convolutions in float64, through cuDNN's legacy calls and in NCHW.

#include <fmt/core.h>

#include "cudnn_helpers/convolution/extended_input.hpp"
#include "cudnn_helpers/convolution/legacy_algorithms.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"
#include "cudnn_helpers/layers/pass_workspace.hpp"
#include "layers/builtin/convolution.hpp"

namespace lamina::cudnn {
namespace {

class LegacyConvolution final : public GpuHelper<double> {
 public:
  LegacyConvolution(const HelperRequest& request, const Context& context)
      : GpuHelper(context, request.dtype, Layout::nchw),
        trains_(request.parameter_gradients),
        is_transposed_(is_transposed(*request.layer)),
        convolution_(
            problem_of(ConvolutionPass::forward, *request.layer, request.batch, Storage::full)),
        input_(request, needs_),
        epilogue_(request, needs_) {
    using enum ConvolutionPass;
    needs_.algorithm.clear();
    const auto choose_for = [&](ConvolutionPass pass, std::string_view name) {
      return choose(problem_of(pass, *request.layer, request.batch, Storage::full), name, context);
    };
    const std::size_t for_output = choose_for(forward, "forward");
    const std::size_t for_weights =
        request.backward && trains_ ? choose_for(weight_gradient, "filter") : 0;
    const std::size_t for_input = request.input_gradient ? choose_for(input_gradient, "data") : 0;
    workspace_ = {needs_, for_output, {for_weights, for_input}};
  }

 private:
  /// Returns the bytes of its workspace.
  std::size_t choose(const ConvolutionProblem& problem, std::string_view name,
                     const Context& context) {
    const auto fill = [&]<class Id>(Algorithm<Id>& algorithm) {
      algorithm = choose_algorithm<Id>(problem, context);
      std::string& words = needs_.algorithm;
      words += fmt::format("{}{} {}", words.empty() ? "" : ", ", name, algorithm.name);
      return algorithm.workspace_bytes;
    };
    if (problem.pass == ConvolutionPass::forward) return fill(to_y_);
    return problem.pass == ConvolutionPass::input_gradient ? fill(to_x_) : fill(to_w_);
  }

  void forward(const LockedQueue& queue, Operands<double> step) const override {
    const auto run = is_transposed_ ? &LegacyConvolution::spread : &LegacyConvolution::convolve;
    (this->*run)(queue, step.parameter(weight_name), input_.for_forward(queue, step), step.output(),
                 workspace_.forward(step.scratch()));
    epilogue_.forward(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<double> step) const override {
    const double* dy = epilogue_.backward(queue, step);
    if (trains_) backward_filter(queue, step, dy);
    if (step.input_gradient() == nullptr) return;
    const auto run = is_transposed_ ? &LegacyConvolution::convolve : &LegacyConvolution::spread;
    input_.write_gradient(queue, step, [&](double* dx) {
      (this->*run)(queue, step.parameter(weight_name), dy, dx, workspace_.backward(step.scratch()));
    });
  }

  void convolve(const LockedQueue& queue, const double* weight, const double* from, double* to,
                void* workspace) const {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionForward(queue.cudnn(), &one<double>, x, from, w, weight, operation,
                                  to_y_.id, workspace, to_y_.workspace_bytes, &zero<double>, y, to),
          "run a convolution");
  }

  /// The transpose of `convolve`.
  void spread(const LockedQueue& queue, const double* weight, const double* from, double* to,
              void* workspace) const {
    const auto& [x, w, operation, y] = convolution_;
    check(cudnnConvolutionBackwardData(queue.cudnn(), &one<double>, w, weight, y, from, operation,
                                       to_x_.id, workspace, to_x_.workspace_bytes, &zero<double>, x,
                                       to),
          "compute a convolution's input gradient");
  }

  void backward_filter(const LockedQueue& queue, Operands<double> step, const double* dy) const {
    const auto& [x, w, operation, y] = convolution_;
    const double* input = input_.for_backward(queue, step);
    check(cudnnConvolutionBackwardFilter(
              queue.cudnn(), &one<double>, x, is_transposed_ ? dy : input, y,
              is_transposed_ ? input : dy, operation, to_w_.id, workspace_.backward(step.scratch()),
              to_w_.workspace_bytes, &zero<double>, w, step.gradient(weight_name)),
          "compute a convolution's weight gradient");
  }

  bool trains_;
  bool is_transposed_;
  Convolution convolution_;
  ExtendedInput input_;
  BiasEpilogue<double> epilogue_;
  // Each is named for the tensor of `convolution_` that it writes.
  Algorithm<cudnnConvolutionFwdAlgo_t> to_y_;
  Algorithm<cudnnConvolutionBwdFilterAlgo_t> to_w_;
  Algorithm<cudnnConvolutionBwdDataAlgo_t> to_x_;
  PassWorkspace workspace_;
};

}  // namespace

HelperChoice make_legacy_convolution(const HelperRequest& request, const Context& context) {
  return std::make_unique<LegacyConvolution>(request, context);
}

}  // namespace lamina::cudnn
