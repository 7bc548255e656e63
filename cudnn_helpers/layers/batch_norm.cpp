#include "layers/builtin/batch_norm.hpp"

#include <algorithm>
#include <vector>

#include <lamina/layers/batch_norm.hpp>
#include "core/team.hpp"
#include "cudnn_helpers/layers/norm_passes.hpp"

namespace lamina::cudnn {
namespace {

/// cuDNN's batch norm cannot take other ranks' examples into its statistics or run backward with
/// the running ones, and fuses a sum and a ReLU only in half precision.
template <class T>
class BatchNormHelper final : public GpuHelper<T> {
 public:
  BatchNormHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout),
        request_(request),
        passes_(request, Entries::channels, this->needs_),
        channels_(passes_.grid().channels),
        moments_(this->needs_.saved_bytes, 2 * Index{channels_}),
        gradients_(this->needs_.forward_scratch_bytes, 2 * Index{channels_}) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    this->needs_.backward_reads_input = needs_sums();
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    const batch_norm::Coverage covered = coverage(step);
    const DeriveNorm<T> derive = derivation(step, covered);
    if (covered.from_batch) {
      passes_.sum_deviations(queue, step);
      queue.launch(channels_,
                   FoldMoments<T>{passes_.parts(step), passes_.grid(), step.input(),
                                  std::max(covered.own, 1.0), derive, !covered.is_shared});
    }
    if (covered.is_shared) {
      on_the_host(queue, moments_.in(step.saved()), [&](std::span<double> moments) {
        batch_norm::combine_moments(*step.share(), covered, moments.first(channels_),
                                    moments.last(channels_));
      });
    }
    if (covered.is_shared || !covered.from_batch) queue.launch(channels_, derive);
    passes_.find_output(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    const batch_norm::Coverage covered = coverage(step);
    passes_.undo_epilogue(queue, step, needs_sums());
    if (needs_sums()) fold_gradients(queue, step, covered);
    if (step.input_gradient() == nullptr) return;
    passes_.find_input_gradient(queue, step, covered.from_batch);
  }

  void fold_gradients(const LockedQueue& queue, Operands<T> step,
                      const batch_norm::Coverage& covered) const {
    const DeriveNormBackward<T> derive{state(step), gradients_.in(step.scratch()),
                                       passes_.slope(step), passes_.shift(step), covered.whole};
    queue.launch(channels_,
                 FoldNormGradients<T>{passes_.parts(step), step.gradient(batch_norm::weight),
                                      step.gradient(batch_norm::bias), derive,
                                      covered.from_batch && !covered.is_shared});
    if (!covered.is_shared || !request_.input_gradient) return;
    on_the_host(queue, gradients_.in(step.scratch()),
                [&](std::span<double> sums) { batch_norm::combine_sums(*step.share(), sums); });
    queue.launch(channels_, derive);
  }

  /// Lets `change` work on two numbers for each channel. The ranks meet on the host.
  template <class Change>
  void on_the_host(const LockedQueue& queue, double* pairs, const Change& change) const {
    std::vector<double> copy(2 * std::size_t{channels_});
    queue.gpu().download(copy.data(), pairs, copy.size() * sizeof(double));
    change(std::span(copy));
    queue.gpu().upload(pairs, copy.data(), copy.size() * sizeof(double));
  }

  [[nodiscard]] DeriveNorm<T> derivation(Operands<T> step,
                                         const batch_norm::Coverage& covered) const {
    const bool is_training = request_.mode == Mode::training;
    const auto next = [&](std::string_view name) {
      return is_training ? step.next_statistic(name) : nullptr;
    };
    return {.state = state(step),
            .shift = passes_.shift(step),
            .weight = step.parameter(batch_norm::weight),
            .bias = step.parameter(batch_norm::bias),
            .running_mean = step.parameter(batch_norm::running_mean),
            .running_variance = step.parameter(batch_norm::running_var),
            .next_mean = next(batch_norm::running_mean),
            .next_variance = next(batch_norm::running_var),
            .decay = settings().decay,
            .count = covered.from_batch ? covered.whole : 0};
  }

  [[nodiscard]] NormState<T> state(Operands<T> step) const {
    return {channels_, settings().eps, moments_.in(step.saved()), passes_.centre(step),
            passes_.scale(step)};
  }
  [[nodiscard]] batch_norm::Coverage coverage(Operands<T> step) const {
    return {request_, step.lengths(), step.share()};
  }
  [[nodiscard]] bool needs_sums() const {
    return batch_norm::uses_batch_statistics(request_) || request_.parameter_gradients;
  }
  [[nodiscard]] const BatchNorm& settings() const {
    return request_.layer->template settings<BatchNorm>();
  }

  HelperRequest request_;
  NormPasses<T> passes_;
  Position channels_;
  Slot<double> moments_;
  Slot<double> gradients_;
};

}  // namespace

HelperChoice make_batch_norm(const HelperRequest& request, const Context& context) {
  return make_helper<BatchNormHelper>(request, context);
}

}  // namespace lamina::cudnn
