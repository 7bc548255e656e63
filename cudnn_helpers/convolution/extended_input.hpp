#pragma once

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

/// The input of a convolution as the legacy calls see it. Usually that is the input itself. If its
/// padding is uneven, it is a copy in scratch memory with the rows or columns that one end has
/// more. A transposed convolution's padding is always even.
class ExtendedInput {
 public:
  ExtendedInput(const HelperRequest& request, Requirements& needs)
      : is_copy_(!is_symmetric(window_of(*request.layer))),
        original_(with_rows(request.layer->input_shape().batched(request.batch))),
        extended_(extended_shape(original_[1], window_of(*request.layer)).batched(request.batch)) {
    needs.backward_reads_input = true;
    if (!is_copy_) return;
    const WindowAxis& columns = window_of(*request.layer).columns;
    shift_ = columns.before - padding_of_both_ends(columns);
    forward_copy_ = Slot<double>(needs.forward_scratch_bytes, extended_.elements());
    backward_copy_ = Slot<double>(needs.backward_scratch_bytes, extended_.elements());
    if (request.input_gradient) {
      gradient_ = Slot<double>(needs.backward_scratch_bytes, extended_.elements());
    }
  }

  [[nodiscard]] Shape example() const { return extended_.example(); }

  [[nodiscard]] const double* for_forward(const LockedQueue& queue, Operands<double> step) const {
    return extend(queue, step, forward_copy_);
  }
  [[nodiscard]] const double* for_backward(const LockedQueue& queue, Operands<double> step) const {
    return extend(queue, step, backward_copy_);
  }

  /// Gives the step its input gradient. `write(double*)` computes that of the extended input.
  template <class Write>
  void write_gradient(const LockedQueue& queue, Operands<double> step, const Write& write) const {
    if (!is_copy_) return write(step.input_gradient());
    double* gradient = gradient_.in(step.scratch());
    write(gradient);
    resize(queue, gradient, extended_, step.input_gradient(), original_, -shift_);
  }

 private:
  [[nodiscard]] const double* extend(const LockedQueue& queue, Operands<double> step,
                                     const Slot<double>& slot) const {
    if (!is_copy_) return step.input();
    double* copy = slot.in(step.scratch());
    resize(queue, step.input(), original_, copy, extended_, shift_);
    return copy;
  }

  static void resize(const LockedQueue& queue, const double* from, const Shape& from_shape,
                     double* to, const Shape& to_shape, Index shift) {
    queue.launch(to_shape.elements(), ResizePlanes{.from = from,
                                                   .from_size = {from_shape[2], from_shape[3]},
                                                   .to = to,
                                                   .to_size = {to_shape[2], to_shape[3]},
                                                   .shift = shift});
  }

  bool is_copy_;
  Shape original_;
  Shape extended_;
  /// The columns that are added at the start, as causal padding needs.
  Index shift_ = 0;
  Slot<double> forward_copy_;
  Slot<double> backward_copy_;
  Slot<double> gradient_;
};

}  // namespace lamina::cudnn
