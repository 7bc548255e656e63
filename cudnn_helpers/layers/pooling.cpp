// The pool1d and pool2d layers.

#include "layers/builtin/pooling.hpp"

#include <limits>

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

Slide slide_of(const WindowAxis& axis) {
  return {narrow(axis.input), narrow(axis.output), narrow(axis.kernel), narrow(axis.stride),
          narrow(axis.before)};
}

Pooling pooling_of(const HelperRequest& request, const Requirements& needs) {
  const PoolRule settings = pool_rule_of(*request.layer);
  const Window& window = window_of(*request.layer);
  if (settings.mode == PoolMode::max && window.taps() > std::numeric_limits<Tap>::max()) {
    throw Unsupported("a maximum's window has more than 65535 cells");
  }
  require_addressable(request.layer->input_shape().batched(request.batch));
  Grid grid = output_grid(request, needs);
  const bool is_planar = needs.output_layout == Layout::nchw;
  if (is_planar) grid.width = 1;  // only channels share their windows
  return {grid,
          is_planar ? 1 : grid.channels,
          slide_of(window.rows),
          slide_of(window.columns),
          settings.mode == PoolMode::max,
          settings.count_padding};
}

/// cuDNN's pooling would need the input and the output again in backward, and cannot pad unevenly.
template <class T>
class PoolHelper final : public GpuHelper<T> {
 public:
  PoolHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        layer_(*request.layer),
        pooling_(pooling_of(request, this->needs_)),
        input_packs_(request.layer->input_shape().elements() * request.batch / pooling_.grid.width),
        keeps_winners_(pooling_.is_max && request.backward),
        winners_(this->needs_.saved_bytes, keeps_winners_ ? output_values(request) : 0) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(pooling_.grid.packs(), Pool<T>{pooling(step), step.input(), step.output()});
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(input_packs_,
                 PoolBackward<T>{pooling(step), step.output_gradient(), step.input_gradient()});
  }

  [[nodiscard]] Pooling pooling(Operands<T> step) const {
    Pooling result = pooling_;
    result.lengths = gpu_lengths(layer_, step);
    if (keeps_winners_) result.winners = winners_.in(step.saved());
    return result;
  }

  const Layer& layer_;
  Pooling pooling_;
  Index input_packs_;
  bool keeps_winners_;
  Slot<Tap> winners_;
};

}  // namespace

HelperChoice make_pool1d(const HelperRequest& request, const Context& context) {
  return make_helper<PoolHelper>(request, context);
}

HelperChoice make_pool2d(const HelperRequest& request, const Context& context) {
  return make_helper<PoolHelper>(request, context);
}

}  // namespace lamina::cudnn
