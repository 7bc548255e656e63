#include <lamina/layers/dropout.hpp>

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

/// cuDNN's own dropout has a generator that no other helper could reproduce.
template <class T>
class DropoutHelper final : public GpuHelper<T> {
 public:
  DropoutHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        mask_(request.seed, request.layer->index, request.layer->settings<Dropout>().rate),
        grid_(output_grid(request, this->needs_)),
        area_(pixels_of(request.layer->output_shape)),
        is_sequence_(is_sequence(request.layer->output_shape)) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    apply(queue, step, step.input(), step.output());
  }
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    apply(queue, step, step.output_gradient(), step.input_gradient());
  }

  void apply(const LockedQueue& queue, Operands<T> step, const T* from, T* to) const {
    queue.launch(grid_.size(), ApplyDropout<T>{grid_, from, to, mask_, step.iteration(), area_,
                                               queue.captured_state(), step.first_example(),
                                               is_sequence_, step.first_step()});
  }

  DropoutMask mask_;
  Grid grid_;
  Position area_;
  bool is_sequence_;
};

}  // namespace

HelperChoice make_dropout(const HelperRequest& request, const Context& context) {
  const bool drops = request.mode == Mode::training && request.layer->settings<Dropout>().rate > 0;
  return drops ? make_helper<DropoutHelper>(request, context) : make_identity(request);
}

}  // namespace lamina::cudnn
