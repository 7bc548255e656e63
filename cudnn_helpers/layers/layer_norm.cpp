#include <lamina/layers/layer_norm.hpp>

#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

/// cuDNN's layer norm is compiled as the program runs, which takes seconds for each shape.
template <class T>
class LayerNormHelper final : public GpuHelper<T> {
 public:
  LayerNormHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        eps_(request.layer->settings<LayerNorm>().eps),
        trains_(request.parameter_gradients),
        epilogue_(request, Fusion::Reach::activation, this->needs_),
        moments_(this->needs_.saved_bytes, epilogue_.grid().pixels()),
        sums_(epilogue_.grid(), this->needs_.backward_scratch_bytes) {
    this->needs_.backward_reads_input = true;
    this->needs_.backward_in_place = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(epilogue_.grid().pixels(),
                 NormalisePixels<T>{pixels(step), eps_, step.parameter(bias_name), step.output()});
    if (!epilogue_.is_empty()) transform(queue, epilogue_.forward(step, step.output()));
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* upstream = step.output_gradient();
    const ActivateBackward<T> pass = epilogue_.backward(queue, step, upstream);
    trains_ ? find_parameter_gradients(queue, step, pass) : run_backward_pass(queue, pass);
    if (step.input_gradient() == nullptr) return;
    queue.launch(epilogue_.grid().pixels(),
                 NormalisePixelsBackward<T>{pixels(step), upstream, step.input_gradient()});
  }

  void find_parameter_gradients(const LockedQueue& queue, Operands<T> step,
                                const ActivateBackward<T>& pass) const {
    const ColumnWalk walk = sums_.in(step.scratch());
    queue.launch(walk.warps(),
                 SumPixelGradients<T>{walk, pass, step.input(), moments_.in(step.saved())});
    queue.launch(walk.grid.channels,
                 FoldParts<T>{walk.parts, step.gradient(bias_name), step.gradient(weight_name)});
  }

  [[nodiscard]] NormedPixels<T> pixels(Operands<T> step) const {
    return {epilogue_.grid(), step.input(), moments_.in(step.saved()), step.parameter(weight_name)};
  }

  double eps_;
  bool trains_;
  Epilogue<T> epilogue_;
  Slot<Moments> moments_;
  ColumnSums sums_;
};

}  // namespace

HelperChoice make_layer_norm(const HelperRequest& request, const Context& context) {
  return make_helper<LayerNormHelper>(request, context);
}

}  // namespace lamina::cudnn
