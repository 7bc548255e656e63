#include "layers/builtin/batch_norm.hpp"

#include <algorithm>
#include <vector>

#include <lamina/layers/batch_norm.hpp>
#include "core/team.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"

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
        epilogue_(request, Fusion::Reach::add, this->needs_),
        channels_(epilogue_.grid().channels),
        moments_(this->needs_.saved_bytes, 2 * Index{channels_}),
        centre_(this->needs_.saved_bytes, channels_),
        scale_(this->needs_.saved_bytes, channels_),
        shift_(this->needs_.forward_scratch_bytes, channels_),
        slope_(this->needs_.forward_scratch_bytes, channels_),
        gradients_(this->needs_.forward_scratch_bytes, 2 * Index{channels_}),
        sums_(epilogue_.grid(), this->needs_.forward_scratch_bytes) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    this->needs_.backward_reads_input = needs_sums();
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    const batch_norm::Coverage covered = coverage(step);
    const DeriveNorm<T> derive = derivation(step, covered);
    if (covered.from_batch) {
      const SumDeviations<T> sums{sums_.in(step.scratch()), step.input(),
                                  gpu_lengths(*request_.layer, step)};
      queue.launch(sums.warps(), sums);
      queue.launch(channels_,
                   FoldMoments<T>{sums, std::max(covered.own, 1.0), derive, !covered.is_shared});
    }
    if (covered.is_shared) {
      on_the_host(queue, moments_.in(step.saved()), [&](std::span<double> moments) {
        batch_norm::combine_moments(*step.share(), covered, moments.first(channels_),
                                    moments.last(channels_));
      });
    }
    if (covered.is_shared || !covered.from_batch) queue.launch(channels_, derive);
    transform(queue, epilogue_.forward(step, step.input(),
                                       {centre_.in(step.saved()), scale_.in(step.saved()),
                                        shift_.in(step.scratch())}));
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* upstream = epilogue_.gradient(step);
    const ActivateBackward<T> pass = epilogue_.backward(queue, step, upstream);
    const batch_norm::Coverage covered = coverage(step);
    needs_sums() ? sum_gradients(queue, step, pass, covered) : run_backward_pass(queue, pass);
    if (step.input_gradient() == nullptr) return;
    Transform<T> to_input{.grid = epilogue_.grid(),
                          .x = covered.from_batch ? step.input() : nullptr,
                          .y = step.input_gradient(),
                          .addend = upstream,
                          .addend_scale = scale_.in(step.saved())};
    if (covered.from_batch) {
      to_input.map = {centre_.in(step.saved()), slope_.in(step.scratch()),
                      shift_.in(step.scratch())};
    }
    transform(queue, to_input);
  }

  void sum_gradients(const LockedQueue& queue, Operands<T> step, const ActivateBackward<T>& pass,
                     const batch_norm::Coverage& covered) const {
    const ColumnWalk walk = sums_.in(step.scratch());
    queue.launch(walk.warps(), SumGradients<T>{walk, pass, step.input(), centre_.in(step.saved())});
    const DeriveNormBackward<T> derive{state(step), gradients_.in(step.scratch()),
                                       slope_.in(step.scratch()), shift_.in(step.scratch()),
                                       covered.whole};
    queue.launch(channels_, FoldNormGradients<T>{walk.parts, step.gradient(batch_norm::weight),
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
            .shift = shift_.in(step.scratch()),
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
    return {channels_, settings().eps, moments_.in(step.saved()), centre_.in(step.saved()),
            scale_.in(step.saved())};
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
  Epilogue<T> epilogue_;
  Position channels_;
  Slot<double> moments_;
  Slot<T> centre_;
  Slot<T> scale_;
  // Both passes lay their scratch memory out alike.
  Slot<T> shift_;
  Slot<T> slope_;
  Slot<double> gradients_;
  ColumnSums sums_;
};

}  // namespace

HelperChoice make_batch_norm(const HelperRequest& request, const Context& context) {
  return make_helper<BatchNormHelper>(request, context);
}

}  // namespace lamina::cudnn
