#include <fmt/core.h>

#include <algorithm>

#include "cudnn_helpers/convolution/engines.hpp"
#include "cudnn_helpers/convolution/legacy_algorithms.hpp"
#include "cudnn_helpers/layers/conversion.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

/// Tensor cores read channels-last, and cuDNN's exact float32 engines read planes.
Layout convolution_layout(const Context& context) {
  return context.allows_tensor_cores() ? Layout::nhwc : Layout::nchw;
}

/// A float32 convolution, through cuDNN's graph API.
class ConvolutionHelper final : public GpuHelper<float> {
 public:
  ConvolutionHelper(const HelperRequest& request, const Context& context)
      : GpuHelper(context, request.dtype, convolution_layout(context)),
        weights_(request, needs_),
        epilogue_(request, needs_) {
    using enum ConvolutionPass;
    needs_.algorithm = context.uses_tf32(request.dtype) ? "TF32" : "";
    forward_ = choose(ConvolutionPass::forward, "forward", request, context);
    forward_workspace_ = Slot<std::byte>(needs_.forward_scratch_bytes, workspace_of(forward_));
    if (request.backward && request.parameter_gradients) {
      weight_gradient_ = choose(weight_gradient, "filter", request, context);
      needs_.backward_reads_input = true;
      if (!weights_.converter().changes_nothing()) {
        unconverted_gradient_ = stored_slot(needs_.backward_scratch_bytes,
                                            request.layer->parameter(weight_name).shape.elements(),
                                            request.dtype, needs_.input_storage);
      }
    }
    if (request.input_gradient) input_gradient_ = choose(input_gradient, "data", request, context);
    backward_workspace_ =
        Slot<std::byte>(needs_.backward_scratch_bytes,
                        std::max(workspace_of(weight_gradient_), workspace_of(input_gradient_)));
  }

 private:
  const ConvolutionEngine* choose(ConvolutionPass pass, std::string_view name,
                                  const HelperRequest& request, const Context& context) {
    const Layer& layer = *request.layer;
    const ConvolutionEngine& engine = choose_engine(
        {pass, layer.input_shape().batched(request.batch), layer.parameter(weight_name).shape,
         layer.output_shape.batched(request.batch), window_of(layer), needs_.input_layout,
         needs_.input_storage},
        context);
    needs_.algorithm +=
        fmt::format("{}{} engine {}", needs_.algorithm.empty() ? "" : ", ", name, engine.index);
    return &engine;
  }

  [[nodiscard]] static Index workspace_of(const ConvolutionEngine* engine) {
    return engine == nullptr ? 0 : static_cast<Index>(engine->workspace_bytes);
  }

  void forward(const LockedQueue& queue, Operands<float> step) const override {
    weights_.convert(queue, step);
    forward_->run(queue.cudnn(), {step.input(), weights_.in(step), step.output()},
                  forward_workspace_.in(step.scratch()));
    epilogue_.forward(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<float> step) const override {
    const float* dy = epilogue_.backward(queue, step);
    if (weight_gradient_ != nullptr) backward_to_weights(queue, step, dy);
    if (step.input_gradient() == nullptr) return;
    input_gradient_->run(queue.cudnn(), {step.input_gradient(), weights_.in(step), dy},
                         backward_workspace_.in(step.scratch()));
  }

  void backward_to_weights(const LockedQueue& queue, Operands<float> step, const float* dy) const {
    const Converter<float>& converter = weights_.converter();
    void* gradient = step.gradient(weight_name);
    void* result =
        converter.changes_nothing() ? gradient : unconverted_gradient_.in(step.scratch());
    weight_gradient_->run(queue.cudnn(), {step.input(), result, dy},
                          backward_workspace_.in(step.scratch()));
    if (result != gradient) converter.backward(queue, result, gradient);
  }

  OperandWeights<float> weights_;
  BiasEpilogue<float> epilogue_;
  const ConvolutionEngine* forward_ = nullptr;
  const ConvolutionEngine* weight_gradient_ = nullptr;
  const ConvolutionEngine* input_gradient_ = nullptr;
  Slot<std::byte> unconverted_gradient_;
  Slot<std::byte> forward_workspace_;
  Slot<std::byte> backward_workspace_;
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

HelperChoice make_depthwise_conv2d(const HelperRequest& request, const Context& context) {
  return make_conv2d(request, context);
}

}  // namespace lamina::cudnn
