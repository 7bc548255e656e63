#pragma once

// The bias, the sum and the activation with which several layers end, all in one pass.

#include "cudnn_helpers/layers/helpers.hpp"
#include "layers/contract/fusion.hpp"

namespace lamina::cudnn {

/// Runs a transform whose activation may be softmax, which needs a kernel of its own.
template <class T>
void transform(const LockedQueue& queue, Transform<T> pass) {
  if (pass.activation != Activation::softmax) return queue.launch(pass.grid.packs(), pass);
  Source logits = pass.x;
  if (!pass.map.is_identity() || !pass.addend.is_null()) {
    pass.activation = Activation::identity;
    queue.launch(pass.grid.packs(), pass);
    logits = pass.y;
  }
  queue.launch(pass.grid.pixels(), Softmax<T>{pass.grid, logits, pass.y});
}

/// Does nothing if the pass has nowhere to write.
template <class T>
void run_backward_pass(const LockedQueue& queue, const ActivateBackward<T>& pass) {
  if (pass.dx.is_null()) return;
  if (pass.activation == Activation::softmax) {
    queue.launch(pass.grid.pixels(), SoftmaxBackward<T>{pass.grid, pass.kept, pass.dy, pass.dx});
  } else {
    queue.launch(pass.grid.packs(), pass);
  }
}

/// A layer's activation and the followers that it fuses, in the form of the helper's output.
template <class T>
class Epilogue {
 public:
  Epilogue(const HelperRequest& request, Fusion::Reach reach, Requirements& needs)
      : fusion_(request, reach, needs),
        addend_(request.layer->inputs.size()),
        grid_(output_grid(request, needs)),
        keeps_input_(request.backward && slope_needs_input(fusion_.activation)) {
    needs.backward_reads_output = activates() && !keeps_input_;
    if (keeps_input_) {
      input_ = stored_slot(needs.saved_bytes, grid_.size(), request.dtype, grid_.storage);
    }
  }

  [[nodiscard]] const Grid& grid() const { return grid_; }
  [[nodiscard]] const Fusion& fusion() const { return fusion_; }
  [[nodiscard]] bool is_empty() const { return !fusion_.adds && !activates(); }

  /// The pass from `x` to the step's output.
  [[nodiscard]] Transform<T> forward(Operands<T> step, Source x,
                                     const ChannelMap<T>& map = {}) const {
    return {.grid = grid_,
            .x = x,
            .y = step.output(),
            .map = map,
            .addend = fusion_.adds ? step.input(addend_) : nullptr,
            .activation = fusion_.activation,
            .kept = keeps_input_ ? input_.in(step.saved()) : nullptr};
  }

  /// Where the backward pass leaves the gradient of x after its map. An addend's is the same.
  [[nodiscard]] T* gradient(Operands<T> step) const {
    T* of_addend = fusion_.adds ? step.input_gradient(addend_) : nullptr;
    return of_addend != nullptr ? of_addend : step.output_gradient();
  }

  /// Returns a pass that fills `to`, which the caller runs alone or within SumGradients. No other
  /// kernel can hold softmax, so that runs here.
  [[nodiscard]] ActivateBackward<T> backward(const LockedQueue& queue, Operands<T> step,
                                             T* to) const {
    T* upstream = step.output_gradient();
    const Source kept = keeps_input_ ? Source(input_.in(step.saved())) : Source(step.output());
    const ActivateBackward<T> pass{grid_, fusion_.activation, activates() ? kept : Source(),
                                   upstream, activates() || to != upstream ? to : nullptr};
    if (fusion_.activation != Activation::softmax) return pass;
    run_backward_pass(queue, pass);
    return {grid_, Activation::identity, {}, to, {}};
  }

 private:
  [[nodiscard]] bool activates() const { return fusion_.activation != Activation::identity; }

  Fusion fusion_;
  /// Among the step's inputs, it follows the layer's own.
  std::size_t addend_;
  Grid grid_;
  bool keeps_input_;
  Slot<std::byte> input_;
};

/// The gradient of a layer's bias, if it has one to train.
template <class T>
class BiasGradient {
 public:
  BiasGradient(const HelperRequest& request, const Grid& grid, Requirements& needs,
               std::string_view name = bias_name)
      : name_(name),
        is_wanted_(request.parameter_gradients),
        sums_(grid, needs.backward_scratch_bytes) {}

  /// Runs `pass`, and sums what it gives.
  void run(const LockedQueue& queue, Operands<T> step, const ActivateBackward<T>& pass) const {
    T* gradient = step.gradient(name_);
    if (gradient == nullptr || !is_wanted_) return run_backward_pass(queue, pass);
    const ColumnWalk walk = sums_.in(step.scratch());
    const bool has_parts = walk.parts.count > 1;
    queue.launch(walk.warps(), SumGradients<T>{walk, pass, {}, {}, has_parts ? nullptr : gradient});
    if (has_parts) queue.launch(walk.grid.channels, FoldParts<T>{walk.parts, gradient});
  }

 private:
  std::string_view name_;
  bool is_wanted_;
  ColumnSums sums_;
};

/// What follows a layer's last products, which lie in the step's output.
template <class T>
class BiasEpilogue {
 public:
  BiasEpilogue(const HelperRequest& request, Requirements& needs, std::string_view name = bias_name)
      : name_(name),
        epilogue_(request, Fusion::Reach::add, needs),
        bias_(request, epilogue_.grid(), needs, name) {}

  [[nodiscard]] const Fusion& fusion() const { return epilogue_.fusion(); }

  void forward(const LockedQueue& queue, Operands<T> step) const {
    const T* bias = step.parameter(name_);
    if (bias == nullptr && epilogue_.is_empty()) return;
    transform(queue, epilogue_.forward(step, step.output(), {.shift = bias}));
  }

  /// Returns the gradient of the products.
  [[nodiscard]] const T* backward(const LockedQueue& queue, Operands<T> step) const {
    T* gradient = epilogue_.gradient(step);
    bias_.run(queue, step, epilogue_.backward(queue, step, gradient));
    return gradient;
  }

 private:
  std::string_view name_;
  Epilogue<T> epilogue_;
  BiasGradient<T> bias_;
};

}  // namespace lamina::cudnn
