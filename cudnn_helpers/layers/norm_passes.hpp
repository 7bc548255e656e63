#pragma once

#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {

/// The passes over memory of batch norm and group norm. Each direction takes sums, from which the
/// layer's own kernels fill some tables, and then maps the values through those.
template <class T>
class NormPasses {
 public:
  /// Both directions use the forward scratch memory, and lay it out alike.
  NormPasses(const HelperRequest& request, Entries entries, Requirements& needs)
      : layer_(*request.layer),
        sums_stored_(entries == Entries::planes && needs.output_storage != Storage::full),
        epilogue_(request, Fusion::Reach::add, needs),
        sums_(epilogue_.grid(), needs.forward_scratch_bytes, segments_of(request, entries)),
        centre_(needs.saved_bytes, sums_.entries()),
        scale_(needs.saved_bytes, sums_.entries()),
        shift_(needs.forward_scratch_bytes, sums_.entries()),
        slope_(needs.forward_scratch_bytes, sums_.entries()) {}

  [[nodiscard]] const Grid& grid() const { return epilogue_.grid(); }
  [[nodiscard]] PartSums parts(Operands<T> step) const { return sums_.in(step.scratch()).parts; }

  [[nodiscard]] T* centre(Operands<T> step) const { return centre_.in(step.saved()); }
  [[nodiscard]] T* scale(Operands<T> step) const { return scale_.in(step.saved()); }
  [[nodiscard]] T* shift(Operands<T> step) const { return shift_.in(step.scratch()); }
  [[nodiscard]] T* slope(Operands<T> step) const { return slope_.in(step.scratch()); }

  void sum_deviations(const LockedQueue& queue, Operands<T> step) const {
    const ColumnWalk walk = sums_.in(step.scratch());
    queue.launch(walk.warps(), SumDeviations<T>{walk, step.input(), gpu_lengths(layer_, step)});
  }

  /// The output is (x - centre) * scale + shift, and then the epilogue.
  void find_output(const LockedQueue& queue, Operands<T> step) const {
    transform(queue, epilogue_.forward(step, step.input(),
                                       {centre(step), scale(step), shift(step), sums_.segment()}));
  }

  /// Takes the gradient back through the epilogue, which gives g.
  void undo_epilogue(const LockedQueue& queue, Operands<T> step, bool takes_sums) const {
    const ActivateBackward<T> pass = epilogue_.backward(queue, step, epilogue_.gradient(step));
    if (!takes_sums) return run_backward_pass(queue, pass);
    const ColumnWalk walk = sums_.in(step.scratch());
    queue.launch(walk.warps(), SumGradients<T>{walk, pass, step.input(), centre(step), nullptr,
                                               sums_stored_ ? pass.dx : Target()});
  }

  /// That is g * scale, plus (x - centre) * slope + shift if the moments depend on x.
  void find_input_gradient(const LockedQueue& queue, Operands<T> step, bool has_moments) const {
    Transform<T> pass{.grid = grid(),
                      .x = has_moments ? step.input() : nullptr,
                      .y = step.input_gradient(),
                      .addend = epilogue_.gradient(step),
                      .addend_scale = scale(step)};
    if (has_moments) pass.map = {centre(step), slope(step), shift(step)};
    pass.map.segment = sums_.segment();
    transform(queue, pass);
  }

 private:
  const Layer& layer_;
  bool sums_stored_;
  Epilogue<T> epilogue_;
  ColumnSums sums_;
  Slot<T> centre_;
  Slot<T> scale_;
  Slot<T> shift_;
  Slot<T> slope_;
};

}  // namespace lamina::cudnn
