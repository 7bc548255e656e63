// The `loss` layer, and the `output` layer, which is a dense layer and a loss in one step.

#include "cudnn_helpers/helper_table.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"
#include "cudnn_helpers/layers/linear.hpp"

namespace lamina::cudnn {
namespace {

/// The activation and the loss of some logits, all in full storage.
template <class T>
class LossFunction {
 public:
  LossFunction(const HelperRequest& request, Requirements& needs)
      : spec_(request.layer->loss.value()),
        kind_(spec_.kind.value()),
        activation_(request.layer->activation),
        has_loss_(request.loss),
        grid_(grid_of(request.layer->output_shape.batched(request.batch), request.dtype,
                      Layout::nchw, Storage::full)),
        position_losses_(needs.forward_scratch_bytes, grid_.is_planar() ? grid_.pixels() : 0) {
    needs.output_storage = Storage::full;
    needs.backward_reads_output = measures_error(kind_);
  }

  [[nodiscard]] const Grid& grid() const { return grid_; }

  void forward(const LockedQueue& queue, Operands<T> step, const T* logits) const {
    const Softmax<T> softmax{grid_, logits, step.output()};
    T* losses = grid_.is_planar() ? position_losses_.in(step.scratch()) : step.losses();
    if (has_loss_ && is_likelihood()) {
      queue.launch(grid_.pixels(), SoftmaxLoss<T>{terms(step, logits), softmax, losses});
    } else {
      transform(
          queue,
          Transform<T>{.grid = grid_, .x = logits, .y = step.output(), .activation = activation_});
      if (has_loss_) queue.launch(grid_.pixels(), TermLoss<T>{terms(step, logits), losses});
    }
    if (has_loss_ && grid_.is_planar()) {
      queue.launch(grid_.outer, SumPositions<T>{losses, step.losses(), grid_.inner});
    }
  }

  /// Writes the gradient of the mean loss with respect to the logits.
  void backward(const LockedQueue& queue, Operands<T> step, const T* logits, T* gradient) const {
    if (is_likelihood()) {
      return queue.launch(grid_.pixels(),
                          SoftmaxLossBackward<T>{terms(step, logits), logits, gradient});
    }
    queue.launch(grid_.size(), TermLossBackward<T>{terms(step, logits), gradient});
    // Binary cross-entropy starts from the logits, and so has its activation built in.
    if (!measures_error(kind_) || activation_ == Activation::identity) return;
    const T* kept = slope_needs_input(activation_) ? logits : step.output();
    run_backward_pass(queue, ActivateBackward<T>{grid_, activation_, kept, gradient, gradient});
    queue.launch(grid_.size(), TermLossBackward<T>{terms(step, logits), gradient, true});
  }

 private:
  [[nodiscard]] bool is_likelihood() const { return kind_ == Loss::negative_log_likelihood; }

  [[nodiscard]] LossTerms<T> terms(Operands<T> step, const T* logits) const {
    return {.kind = kind_,
            .delta = spec_.delta,
            .values = measures_error(kind_) ? step.output() : logits,
            .targets = step.targets(),
            .weights = step.loss_weights(),
            .class_weights = step.class_weights(),
            .grid = grid_};
  }

  const LossSpec& spec_;
  Loss kind_;
  Activation activation_;
  bool has_loss_;
  Grid grid_;
  Slot<T> position_losses_;
};

template <class T>
class LossHelper final : public GpuHelper<T> {
 public:
  LossHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, Layout::nchw), loss_(request, this->needs_) {
    this->needs_.input_storage = Storage::full;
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
      : GpuHelper<T>(context, request.dtype, Layout::nchw),
        linear_(request, context, this->needs_),
        loss_(request, this->needs_),
        bias_(request, loss_.grid(), this->needs_),
        to_factor_({1, output_values(request)}, {}, Storage::full, this->needs_.input_storage),
        logits_(this->needs_.saved_bytes, output_values(request)),
        logit_gradient_(this->needs_.backward_scratch_bytes, output_values(request)),
        factor_(this->needs_.backward_scratch_bytes,
                to_factor_.changes_nothing() ? 0 : output_values(request)) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    T* logits = logits_.in(step.saved());
    linear_.forward(queue, step, step.input(), logits, Storage::full);
    if (const T* bias = step.parameter(bias_name)) {
      transform(queue, Transform<T>{loss_.grid(), logits, logits, {.shift = bias}});
    }
    loss_.forward(queue, step, logits);
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* gradient = logit_gradient_.in(step.scratch());
    loss_.backward(queue, step, logits_.in(step.saved()), gradient);
    bias_.run(queue, step, {loss_.grid(), Activation::identity, {}, gradient, {}});
    T* factor = to_factor_.changes_nothing() ? gradient : factor_.in(step.scratch());
    if (factor != gradient) to_factor_.forward(queue, gradient, factor);
    linear_.backward(queue, step, step.input(), factor, step.input_gradient());
  }

  Linear<T> linear_;
  LossFunction<T> loss_;
  BiasGradient<T> bias_;
  /// Rounds the logits' gradient as the other factors are.
  Converter<T> to_factor_;
  Slot<T> logits_;
  Slot<T> logit_gradient_;
  Slot<T> factor_;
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
