#include <lamina/layers/lrn.hpp>

#include <algorithm>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {
namespace {

template <class T>
Normalisation<T> normalisation_of(const Layer& layer) {
  const auto& settings = layer.settings<LRN>();
  return {static_cast<T>(settings.k), static_cast<T>(settings.alpha), static_cast<T>(settings.beta),
          std::min(settings.n / 2, layer.output_shape[0] - 1)};
}

/// Backward computes each k + alpha * (sum of squares) again, which costs less than reading saved
/// ones from memory.
template <class T>
class LrnHelper final : public ChannelsLastHelper<T> {
 public:
  LrnHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        settings_(normalisation_of<T>(*request.layer)),
        tasks_(request.batch * pixels_of(request.layer->output_shape),
               request.layer->output_shape[0], request.threads),
        padded_rows_(this->needs_.forward_scratch_bytes,
                     2 * tasks_.chunk_rows() * (tasks_.columns() + 2 * settings_.reach)) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      this->kernels_.lrn(settings_, step.input() + chunk.offset(), chunk.rows,
                         padded_rows_.in(step.scratch(), chunk.worker),
                         step.output() + chunk.offset());
    });
  }

  void backward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      const Index at = chunk.offset();
      this->kernels_.lrn_backward(settings_, step.input() + at, step.output_gradient() + at,
                                  chunk.rows, padded_rows_.in(step.scratch(), chunk.worker),
                                  step.input_gradient() + at);
    });
  }

  Normalisation<T> settings_;
  RowTasks tasks_;
  WorkerSlot<T> padded_rows_;
};

}  // namespace

HelperChoice make_lrn(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<LrnHelper>(request, set);
}

}  // namespace lamina::cpu
