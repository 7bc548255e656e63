#include <lamina/layers/global_pool.hpp>

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

/// Unlike cuDNN's pooling, it keeps neither its input nor its output for backward.
template <class T>
class GlobalPoolHelper final : public GpuHelper<T> {
 public:
  GlobalPoolHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context),
        is_max_(request.layer->settings<GlobalPool>().mode == PoolMode::max),
        planes_(output_values(request)),
        pixels_(pixels_of(request.layer->input_shape())),
        winners_(this->needs_.saved_bytes, is_max_ ? planes_ : 0) {
    this->needs_.algorithm = own_kernel;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    if (is_max_) {
      queue.launch(planes_, PlaneMaximum<T>{step.input(), step.output(), winners(step), pixels_});
    } else {
      queue.launch(planes_, PlaneMean<T>{step.input(), step.output(), pixels_});
    }
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(planes_ * pixels_, SpreadOverPlane<T>{step.output_gradient(), winners(step),
                                                       step.input_gradient(), pixels_});
  }

  [[nodiscard]] Index* winners(Operands<T> step) const {
    return is_max_ ? winners_.in(step.saved()) : nullptr;
  }

  bool is_max_;
  Index planes_;
  Index pixels_;
  Slot<Index> winners_;
};

}  // namespace

HelperChoice make_global_pool(const HelperRequest& request, const Context& context) {
  return make_helper<GlobalPoolHelper>(request, context);
}

}  // namespace lamina::cudnn
