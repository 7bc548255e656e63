#include <lamina/layers/channel_shuffle.hpp>

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class ShuffleHelper final : public GpuHelper<T> {
 public:
  ShuffleHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        grid_(output_grid(request, this->needs_)),
        groups_(static_cast<Position>(request.layer->settings<ChannelShuffle>().groups)) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(grid_.size(), ShuffleChannels<T>{grid_, groups_, step.input(), step.output()});
  }

  /// A shuffle transposes the channels as a matrix, so one with the other side's size undoes it.
  void backward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(grid_.size(), ShuffleChannels<T>{grid_, grid_.channels / groups_,
                                                  step.output_gradient(), step.input_gradient()});
  }

  Grid grid_;
  Position groups_;
};

}  // namespace

HelperChoice make_channel_shuffle(const HelperRequest& request, const Context& context) {
  return make_helper<ShuffleHelper>(request, context);
}

}  // namespace lamina::cudnn
