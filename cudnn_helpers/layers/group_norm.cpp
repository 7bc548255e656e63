#include <lamina/layers/group_norm.hpp>

#include "cudnn_helpers/layers/norm_passes.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class GroupNormHelper final : public GpuHelper<T> {
 public:
  GroupNormHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        request_(request),
        settings_(request.layer->settings<GroupNorm>()),
        passes_(request, Entries::planes, this->needs_),
        moments_(this->needs_.saved_bytes, group_count()) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    passes_.sum_deviations(queue, step);
    queue.launch(group_count(), FoldGroupMoments<T>{groups(step), passes_.grid(), step.input(),
                                                    settings_.eps, step.parameter(bias_name),
                                                    passes_.scale(step), passes_.shift(step)});
    passes_.find_output(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    passes_.undo_epilogue(queue, step, /*takes_sums=*/true);
    if (request_.parameter_gradients) {
      queue.launch(passes_.grid().channels,
                   FoldGroupParameters<T>{groups(step), static_cast<Position>(request_.batch),
                                          step.gradient(weight_name), step.gradient(bias_name)});
    }
    if (step.input_gradient() == nullptr) return;
    queue.launch(group_count(),
                 FoldGroupGradients<T>{groups(step), passes_.slope(step), passes_.shift(step)});
    passes_.find_input_gradient(queue, step, /*has_moments=*/true);
  }

  [[nodiscard]] Index group_count() const { return request_.batch * settings_.groups; }

  [[nodiscard]] NormedGroups<T> groups(Operands<T> step) const {
    const Position channels = passes_.grid().channels;
    return {.parts = passes_.parts(step),
            .channels = channels,
            .width = channels / static_cast<Position>(settings_.groups),
            .lengths = gpu_lengths(*request_.layer, step),
            .weight = step.parameter(weight_name),
            .moments = moments_.in(step.saved()),
            .centre = passes_.centre(step)};
  }

  HelperRequest request_;
  GroupNorm settings_;
  NormPasses<T> passes_;
  Slot<Moments> moments_;
};

}  // namespace

HelperChoice make_group_norm(const HelperRequest& request, const Context& context) {
  return make_helper<GroupNormHelper>(request, context);
}

}  // namespace lamina::cudnn
