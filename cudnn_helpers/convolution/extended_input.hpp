#pragma once

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

/// The input of a convolution as the legacy calls see it. Usually that is the input itself. If
/// `same` padding has an odd cell, it is a copy in scratch memory with one more row or column.
class ExtendedInput {
 public:
  ExtendedInput(const HelperRequest& request, Requirements& needs)
      : is_copy_(!is_symmetric(window_of(*request.layer))),
        original_(request.layer->input_shapes.front().batched(request.batch)),
        extended_(extended_shape(original_[1], window_of(*request.layer)).batched(request.batch)) {
    needs.backward_reads_input = true;
    if (!is_copy_) return;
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
    resize(queue, gradient, extended_, step.input_gradient(), original_);
  }

 private:
  [[nodiscard]] const double* extend(const LockedQueue& queue, Operands<double> step,
                                     const Slot<double>& slot) const {
    if (!is_copy_) return step.input();
    double* copy = slot.in(step.scratch());
    resize(queue, step.input(), original_, copy, extended_);
    return copy;
  }

  static void resize(const LockedQueue& queue, const double* from, const Shape& from_shape,
                     double* to, const Shape& to_shape) {
    queue.launch(to_shape.elements(), ResizePlanes{.from = from,
                                                   .from_size = {from_shape[2], from_shape[3]},
                                                   .to = to,
                                                   .to_size = {to_shape[2], to_shape[3]}});
  }

  bool is_copy_;
  Shape original_;
  Shape extended_;
  Slot<double> forward_copy_;
  Slot<double> backward_copy_;
  Slot<double> gradient_;
};

}  // namespace lamina::cudnn
