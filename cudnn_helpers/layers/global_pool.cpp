#include <lamina/layers/global_pool.hpp>

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class GlobalPoolHelper final : public GpuHelper<T> {
 public:
  GlobalPoolHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        layer_(*request.layer),
        is_max_(request.layer->settings<GlobalPool>().mode == PoolMode::max),
        grid_(grid_of(request.layer->input_shape().batched(request.batch), request.dtype,
                      request.input_layout, this->needs_.input_storage)),
        planes_(output_values(request)),
        winners_(this->needs_.saved_bytes, is_max_ ? planes_ : 0) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(planes_, PoolPlanes<T>{grid_, gpu_lengths(layer_, step), step.input(),
                                        step.output(), winners(step)});
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(grid_.size(),
                 SpreadOverPlanes<T>{grid_, gpu_lengths(layer_, step), step.output_gradient(),
                                     step.input_gradient(), winners(step)});
  }

  [[nodiscard]] int* winners(Operands<T> step) const {
    return is_max_ ? winners_.in(step.saved()) : nullptr;
  }

  const Layer& layer_;
  bool is_max_;
  Grid grid_;
  Index planes_;
  Slot<int> winners_;
};

}  // namespace

HelperChoice make_global_pool(const HelperRequest& request, const Context& context) {
  return make_helper<GlobalPoolHelper>(request, context);
}

}  // namespace lamina::cudnn
