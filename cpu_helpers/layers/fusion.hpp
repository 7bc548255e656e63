#pragma once

// What a helper does to its layer's result while that is still in the cache.

#include <algorithm>

#include "cpu_helpers/tasks.hpp"
#include "layers/contract/activation_function.hpp"
#include "layers/contract/fusion.hpp"

namespace lamina::cpu {

/// A pass over a batch of channels-last values, which may keep sums for each channel.
[[nodiscard]] inline RowTasks pixel_tasks(const HelperRequest& request, const Shape& example) {
  constexpr Index least_task_pixels = 32;
  return {request.batch * pixels_of(example), example[0], request.threads, least_task_pixels};
}

/// Where a forward pass puts its sums, and how it finishes a block of them.
template <class T>
struct Finish {
  const Kernels<T>* kernels = nullptr;
  /// The pass adds it itself, as it computes the sums. It may be null.
  const T* bias = nullptr;
  T* sums = nullptr;
  const T* addend = nullptr;
  /// It is never softmax, so a block need not hold all channels of a pixel.
  Activation activation = Activation::identity;
  /// If it lies elsewhere, the sums are replaced with the activation's slopes, for backward.
  T* output = sums;

  [[nodiscard]] bool is_empty() const {
    return addend == nullptr && activation == Activation::identity;
  }

  /// Set if a clamp is all that is left to do, so that a kernel may apply it as it stores.
  [[nodiscard]] std::optional<Clamp<T>> clamp() const {
    return addend == nullptr && !is_empty() ? Clamp<T>::of(activation) : std::nullopt;
  }

  void operator()(Index offset, Rows block) const {
    if (addend != nullptr) {
      const bool is_dense = block.stride == block.columns;
      for (Index r = 0; r < (is_dense ? 1 : block.count); ++r) {
        const Index at = offset + r * block.stride;
        kernels->add(sums + at, addend + at, block.columns * (is_dense ? block.count : 1),
                     sums + at);
      }
    }
    activate(offset, block);
  }

  void activate(Index offset, Rows block) const {
    if (output != sums) {
      kernels->activate_with_slopes(activation, sums + offset, block, output + offset);
    } else if (activation != Activation::identity) {
      kernels->activate(activation, sums + offset, block, output + offset);
    }
  }
};

/// Runs a fusion's add and activation, in both directions, on a channels-last output.
template <class T>
class Epilogue {
 public:
  /// Whether the helper's sums cost less to compute again than to keep.
  enum class Sums { dear, cheap };

  Epilogue(const HelperRequest& request, const Kernels<T>& kernels, Fusion::Reach reach,
           Requirements& needs, Sums sums = Sums::dear)
      : kernels_(kernels),
        fusion_(request, reach, needs),
        addend_(request.layer->inputs.size()),
        pixels_(pixel_tasks(request, request.layer->output_shape)),
        recomputes_(sums == Sums::cheap && !fusion_.adds &&
                    has_slope_from_input(fusion_.activation)),
        keeps_slopes_(request.backward && slope_needs_input(fusion_.activation) && !recomputes_) {
    needs.backward_reads_output =
        fusion_.activation != Activation::identity && !keeps_slopes_ && !recomputes_;
    if (keeps_slopes_) slopes_ = Slot<T>(needs.saved_bytes, pixels_.rows() * pixels_.columns());
  }

  [[nodiscard]] const Fusion& fusion() const { return fusion_; }
  /// A pass over the output.
  [[nodiscard]] const RowTasks& pixels() const { return pixels_; }
  [[nodiscard]] bool is_empty() const {
    return !fusion_.adds && fusion_.activation == Activation::identity;
  }

  /// If so, the helper itself takes the gradient back through the activation.
  [[nodiscard]] bool recomputes() const { return recomputes_; }

  /// Calls `pass(finish)`, which fills `finish.sums` and calls `finish` on each part of them.
  template <class Pass>
  void forward(Operands<T> step, const T* bias, const Pass& pass) const {
    const bool is_softmax = fusion_.activation == Activation::softmax;
    pass(Finish<T>{.kernels = &kernels_,
                   .bias = bias,
                   .sums = kept(step),
                   .addend = fusion_.adds ? step.input(addend_) : nullptr,
                   .activation = is_softmax ? Activation::identity : fusion_.activation,
                   .output = step.output()});
    if (!is_softmax) return;
    pixels_.run([&](const Chunk& chunk) {
      T* rows = step.output() + chunk.offset();
      kernels_.activate(Activation::softmax, rows, chunk.rows, rows);
    });
  }

  /// Turns a chunk of the output's gradient into that of the sums, in place.
  void backward(Operands<T> step, const Chunk& chunk) const {
    activation_backward(step, chunk);
    add_backward(step, chunk);
  }

  void activation_backward(Operands<T> step, const Chunk& chunk) const {
    if (fusion_.activation == Activation::identity) return;
    T* gradient = step.output_gradient() + chunk.offset();
    const T* saved = kept(step) + chunk.offset();
    if (keeps_slopes_) {
      kernels_.scale_columns(gradient, nullptr, {1, chunk.size()}, saved, gradient);
    } else {
      kernels_.activate_backward(fusion_.activation, saved, gradient, chunk.rows, gradient);
    }
  }

  void add_backward(Operands<T> step, const Chunk& chunk) const {
    if (!fusion_.adds || step.input_gradient(addend_) == nullptr) return;
    std::copy_n(step.output_gradient() + chunk.offset(), chunk.size(),
                step.input_gradient(addend_) + chunk.offset());
  }

 private:
  [[nodiscard]] T* kept(Operands<T> step) const {
    return keeps_slopes_ ? slopes_.in(step.saved()) : step.output();
  }

  const Kernels<T>& kernels_;
  Fusion fusion_;
  std::size_t addend_;  ///< its place among the step's inputs
  RowTasks pixels_;
  bool recomputes_;
  bool keeps_slopes_;
  Slot<T> slopes_;
};

}  // namespace lamina::cpu
