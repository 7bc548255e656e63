// The embedding and position_embedding layers.

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class EmbeddingHelper final : public GpuHelper<T> {
 public:
  EmbeddingHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, Layout::nhwc),
        grid_(output_grid(request, this->needs_)),
        table_bytes_(
            bytes_of(request.layer->parameter(weight_name).shape.elements(), request.dtype)),
        occurrences_(this->needs_.backward_scratch_bytes, grid_.pixels(), 2),
        sums_(this->needs_.backward_scratch_bytes, grid_.size()) {
    this->needs_.input_layout = Layout::nchw;
    this->needs_.input_storage = Storage::full;
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(grid_.size(),
                 LookUpRows<T>{grid_, step.ids(), step.parameter(weight_name), step.output()});
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    const Runs runs{grid_, sort_occurrences(queue, step)};
    T* sums = sums_.in(step.scratch());
    queue.gpu().zero(step.gradient(weight_name), table_bytes_);
    queue.launch(grid_.size(), SumPiecesOfRuns<T>{runs, step.output_gradient(), sums});
    queue.launch(grid_.size(), SumRuns<T>{runs, sums, step.gradient(weight_name)});
  }

  [[nodiscard]] const Occurrence* sort_occurrences(const LockedQueue& queue,
                                                   Operands<T> step) const {
    const Position count = grid_.pixels();
    const Occurrence* sorted = nullptr;
    for (Position round = 0; round == 0 || 1U << round < count; ++round) {
      Occurrence* merged = occurrences_.in(step.scratch(), round % 2);
      queue.launch(count, MergeOccurrences{step.ids(), sorted, merged, count, 1U << round});
      sorted = merged;
    }
    return sorted;
  }

  Grid grid_;
  std::size_t table_bytes_;
  Slot<Occurrence> occurrences_;
  Slot<T> sums_;
};

template <class T>
class PositionHelper final : public GpuHelper<T> {
 public:
  PositionHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        layer_(*request.layer),
        trains_(request.parameter_gradients),
        grid_(output_grid(request, this->needs_)),
        bytes_(bytes_of(grid_.size(), request.dtype, grid_.storage)) {
    this->needs_.forward_in_place = this->needs_.backward_in_place = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(grid_.size(),
                 AddPositions<T>{grid_, gpu_lengths(layer_, step), step.first_step(),
                                 step.parameter(weight_name), step.input(), step.output()});
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* upstream = step.output_gradient();
    if (trains_) {
      queue.launch(layer_.parameter(weight_name).shape.elements(),
                   SumOverExamples<T>{grid_, gpu_lengths(layer_, step).steps, step.first_step(),
                                      upstream, step.gradient(weight_name)});
    }
    T* gradient = step.input_gradient();
    if (gradient != nullptr && gradient != upstream) queue.gpu().copy(gradient, upstream, bytes_);
  }

  const Layer& layer_;
  bool trains_;
  Grid grid_;
  std::size_t bytes_;
};

}  // namespace

HelperChoice make_embedding(const HelperRequest& request, const Context& context) {
  return make_helper<EmbeddingHelper>(request, context);
}

HelperChoice make_position_embedding(const HelperRequest& request, const Context& context) {
  return make_helper<PositionHelper>(request, context);
}

}  // namespace lamina::cudnn
