// The `loss` layer, and the `output` layer, which is a dense layer and a loss in one step.

#include "cudnn_helpers/helper_table.hpp"
#include "cudnn_helpers/layers/linear.hpp"

namespace lamina::cudnn {
namespace {

/// The activation and the loss of some logits.
template <class T>
class LossFunction {
 public:
  LossFunction(const HelperRequest& request, Requirements& needs)
      : spec_(request.layer->loss.value()),
        kind_(spec_.kind.value()),
        has_loss_(request.loss),
        batch_(request.batch),
        channels_(request.layer->output_shape[0]),
        pixels_(pixels_of(request.layer->output_shape)),
        activation_(request),
        position_losses_(needs.forward_scratch_bytes, pixels_ > 1 ? batch_ * pixels_ : 0) {
    needs.backward_reads_output = measures_error(kind_);
  }

  void forward(const LockedQueue& queue, Operands<T> step, const T* logits) const {
    activation_.forward(queue, logits, step.output());
    if (!has_loss_) return;
    T* losses = pixels_ > 1 ? position_losses_.in(step.scratch()) : step.losses();
    queue.launch(batch_ * pixels_, PositionLoss<T>{terms(step, logits), losses});
    if (pixels_ > 1) queue.launch(batch_, SumPositions<T>{losses, step.losses(), pixels_});
  }

  /// Writes the gradient of the mean loss with respect to the logits.
  void backward(const LockedQueue& queue, Operands<T> step, const T* logits, T* gradient) const {
    queue.launch(batch_ * pixels_, PositionLossBackward<T>{terms(step, logits), gradient, batch_});
    // The cross-entropies start from the logits, and so have their activation built in.
    if (!measures_error(kind_) || activation_.is_identity()) return;
    activation_.backward(queue, logits, step.output(), gradient, gradient);
    queue.launch(batch_ * pixels_, ClearWeightless<T>{terms(step, logits), gradient});
  }

 private:
  [[nodiscard]] LossTerms<T> terms(Operands<T> step, const T* logits) const {
    return {.kind = kind_,
            .delta = spec_.delta,
            .values = measures_error(kind_) ? step.output() : logits,
            .targets = step.targets(),
            .weights = step.loss_weights(),
            .class_weights = step.class_weights(),
            .channels = channels_,
            .pixels = pixels_};
  }

  const LossSpec& spec_;
  Loss kind_;
  bool has_loss_;
  Index batch_;
  Index channels_;
  Index pixels_;
  ActivationFunction<T> activation_;
  Slot<T> position_losses_;
};

template <class T>
class LossHelper final : public GpuHelper<T> {
 public:
  LossHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context), loss_(request, this->needs_) {
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    loss_.forward(queue, step, step.input());
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    loss_.backward(queue, step, step.input(), step.input_gradient());
  }

  LossFunction<T> loss_;
};

template <class T>
class OutputHelper final : public GpuHelper<T> {
 public:
  OutputHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context),
        linear_(request, context, this->needs_),
        loss_(request, this->needs_),
        logits_(this->needs_.saved_bytes, output_values(request)),
        logit_gradient_(this->needs_.backward_scratch_bytes, output_values(request)) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    linear_.forward(queue, step, logits_.in(step.saved()));
    loss_.forward(queue, step, logits_.in(step.saved()));
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* gradient = logit_gradient_.in(step.scratch());
    loss_.backward(queue, step, logits_.in(step.saved()), gradient);
    linear_.backward(queue, step, gradient);
  }

  Linear<T> linear_;
  LossFunction<T> loss_;
  Slot<T> logits_;
  Slot<T> logit_gradient_;
};

}  // namespace

HelperChoice make_loss(const HelperRequest& request, const Context& context) {
  if (request.bypasses_loss()) return make_activation(request, context);
  return make_helper<LossHelper>(request, context);
}

HelperChoice make_output(const HelperRequest& request, const Context& context) {
  if (request.bypasses_loss()) return make_dense(request, context);
  return make_helper<OutputHelper>(request, context);
}

}  // namespace lamina::cudnn
