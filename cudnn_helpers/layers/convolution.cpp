// The convolutions. A sequence is an image of one row to them.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cudnn_helpers/convolution/engines.hpp"
#include "cudnn_helpers/convolution/legacy_algorithms.hpp"
#include "cudnn_helpers/layers/conversion.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"
#include "cudnn_helpers/layers/pass_workspace.hpp"
#include "layers/builtin/convolution.hpp"

namespace lamina::cudnn {
namespace {

/// What cuDNN's compiled engines can do of a layer's epilogue: all of it, or nothing.
Ending ending_of(const Layer& layer, const Fusion& fusion) {
  // With groups, cuDNN would fuse in a general engine, and not in the one that is made for them.
  if (is_transposed(layer) || groups_of(layer) > 1 || fusion.adds) return Ending::none;
  if (std::ranges::count(layer.parameters, bias_name, &ParameterSpec::name) == 0) {
    return Ending::none;
  }
  if (fusion.activation == Activation::relu) return Ending::bias_and_relu;
  return fusion.activation == Activation::identity ? Ending::bias : Ending::none;
}

/// A float32 convolution, through cuDNN's graph API.
class ConvolutionHelper final : public GpuHelper<float> {
 public:
  ConvolutionHelper(const HelperRequest& request, const Context& context)
      : GpuHelper(context, request.dtype, Layout::nhwc),
        is_transposed_(is_transposed(*request.layer)),
        weights_(request, needs_),
        epilogue_(request, needs_),
        bias_converter_({1, request.layer->output_shape[0]}, {}, Storage::full,
                        needs_.input_storage) {
    using enum ConvolutionPass;
    needs_.algorithm = context.uses_tf32(request.dtype) ? "TF32, " : "";
    choose_forward(request, context);
    if (request.backward && request.parameter_gradients) {
      weight_gradient_ = choose(weight_gradient, "filter", request, context);
      needs_.backward_reads_input = true;
      if (!weights_.converter().changes_nothing()) {
        unconverted_gradient_ = stored_slot(needs_.backward_scratch_bytes.shared,
                                            request.layer->parameter(weight_name).shape.elements(),
                                            request.dtype, needs_.input_storage);
      }
    }
    if (request.input_gradient) input_gradient_ = choose(input_gradient, "data", request, context);
    workspace_ = {needs_,
                  workspace_of(forward_),
                  {workspace_of(weight_gradient_), workspace_of(input_gradient_)}};
  }

 private:
  const ConvolutionEngine* choose(ConvolutionPass pass, std::string_view name,
                                  const HelperRequest& request, const Context& context) {
    const ConvolutionEngine& engine = choose_engine(
        problem_of(pass, *request.layer, request.batch, needs_.input_storage), context);
    needs_.algorithm += fmt::format(", {} engine {}", name, engine.index);
    return &engine;
  }

  void choose_forward(const HelperRequest& request, const Context& context) {
    ConvolutionProblem problem =
        problem_of(ConvolutionPass::forward, *request.layer, request.batch, needs_.input_storage);
    const ConvolutionEngine& plain = choose_engine(problem, context);
    problem.ending = ending_of(*request.layer, epilogue_.fusion());
    const ConvolutionEngine* fused =
        problem.ending == Ending::none ? nullptr : choose_fused_engine(problem, plain, context);
    is_fused_ = fused != nullptr;
    forward_ = is_fused_ ? fused : &plain;
    needs_.algorithm += fmt::format("forward engine {}", forward_->index);
    if (!is_fused_) return;
    needs_.algorithm += problem.ending == Ending::bias ? " with bias" : " with bias and ReLU";
    if (bias_converter_.changes_nothing()) return;
    stored_bias_ = stored_slot(needs_.forward_scratch_bytes.shared, problem.output[1],
                               request.dtype, problem.storage);
  }

  [[nodiscard]] static std::size_t workspace_of(const ConvolutionEngine* engine) {
    return engine == nullptr ? 0 : engine->workspace_bytes;
  }

  /// `operands` are named as the layer sees them.
  void run(const LockedQueue& queue, const ConvolutionEngine& engine, ConvolutionOperands operands,
           void* workspace) const {
    if (is_transposed_) std::swap(operands.input, operands.output);
    engine.run(queue.cudnn(), operands, workspace);
  }

  void forward(const LockedQueue& queue, Operands<float> step) const override {
    weights_.convert(queue, step);
    const void* bias = is_fused_ ? bias_operand(queue, step) : nullptr;
    run(queue, *forward_, {step.input(), weights_.in(step), step.output(), bias},
        workspace_.forward(step.scratch()));
    if (!is_fused_) epilogue_.forward(queue, step);
  }

  /// A half type rounds the bias. That costs no more than our own epilogue, for which it rounds the
  /// sums before the bias is added.
  [[nodiscard]] const void* bias_operand(const LockedQueue& queue, Operands<float> step) const {
    if (bias_converter_.changes_nothing()) return step.parameter(bias_name);
    bias_converter_.forward(queue, step.parameter(bias_name), stored_bias_.in(step.scratch()));
    return stored_bias_.in(step.scratch());
  }

  void backward(const LockedQueue& queue, Operands<float> step) const override {
    const float* dy = epilogue_.backward(queue, step);
    if (weight_gradient_ != nullptr) backward_to_weights(queue, step, dy);
    if (step.input_gradient() == nullptr) return;
    run(queue, *input_gradient_, {step.input_gradient(), weights_.in(step), dy},
        workspace_.backward(step.scratch()));
  }

  /// cuDNN adds in float32, but has no engine that writes float32 from half operands. A gradient
  /// past float16's range so becomes infinity, which lowers the loss scale.
  void backward_to_weights(const LockedQueue& queue, Operands<float> step, const float* dy) const {
    const Converter<float>& converter = weights_.converter();
    void* gradient = step.gradient(weight_name);
    void* result =
        converter.changes_nothing() ? gradient : unconverted_gradient_.in(step.scratch());
    run(queue, *weight_gradient_, {step.input(), result, dy}, workspace_.backward(step.scratch()));
    if (result != gradient) converter.backward(queue, result, gradient);
  }

  bool is_transposed_;
  OperandWeights<float> weights_;
  BiasEpilogue<float> epilogue_;
  Converter<float> bias_converter_;
  bool is_fused_ = false;
  const ConvolutionEngine* forward_ = nullptr;
  const ConvolutionEngine* weight_gradient_ = nullptr;
  const ConvolutionEngine* input_gradient_ = nullptr;
  Slot<std::byte> stored_bias_;
  Slot<std::byte> unconverted_gradient_;
  PassWorkspace workspace_;
};

HelperChoice make_convolution(const HelperRequest& request, const Context& context) {
  if (request.dtype == DType::float64) return make_legacy_convolution(request, context);
  return std::make_unique<ConvolutionHelper>(request, context);
}

}  // namespace

HelperChoice make_conv2d(const HelperRequest& request, const Context& context) {
  if (request.mode == Mode::training && !request.backward) {
    // A layer's back end is chosen from a request like this one. If cuDNN has no algorithm for a
    // backward pass, the layer must be declined now, while another back end can take it.
    HelperRequest whole = request;
    whole.backward = whole.input_gradient = true;
    Context untimed = context;
    untimed.options.timed_search = false;
    (void)make_convolution(whole, untimed);
  }
  return make_convolution(request, context);
}

HelperChoice make_conv1d(const HelperRequest& request, const Context& context) {
  return make_conv2d(request, context);
}

HelperChoice make_conv_transpose2d(const HelperRequest& request, const Context& context) {
  return make_conv2d(request, context);
}

HelperChoice make_depthwise_conv2d(const HelperRequest& request, const Context& context) {
  return make_conv2d(request, context);
}

}  // namespace lamina::cudnn
