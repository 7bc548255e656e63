#include "layers/builtin/batch_norm.hpp"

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
        from_batch_(batch_norm::uses_batch_statistics(request)),
        is_shared_(from_batch_ && request.shares_statistics),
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
    const DeriveNorm<T> derive = derivation(step);
    if (from_batch_) {
      const SumDeviations<T> sums{sums_.in(step.scratch()), step.input()};
      queue.launch(sums.warps(), sums);
      queue.launch(channels_, FoldMoments<T>{sums, derive, !is_shared_});
    }
    if (is_shared_) {
      on_the_host(queue, moments_.in(step.saved()), [&](std::span<double> moments) {
        batch_norm::combine_moments(*step.share(), {request_, step.lengths(), step.share()},
                                    moments.first(channels_), moments.last(channels_));
      });
    }
    if (is_shared_ || !from_batch_) queue.launch(channels_, derive);
    transform(queue, epilogue_.forward(step, step.input(),
                                       {centre_.in(step.saved()), scale_.in(step.saved()),
                                        shift_.in(step.scratch())}));
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    T* upstream = epilogue_.gradient(step);
    const ActivateBackward<T> pass = epilogue_.backward(queue, step, upstream);
    needs_sums() ? sum_gradients(queue, step, pass) : run_backward_pass(queue, pass);
    if (step.input_gradient() == nullptr) return;
    Transform<T> to_input{.grid = epilogue_.grid(),
                          .x = from_batch_ ? step.input() : nullptr,
                          .y = step.input_gradient(),
                          .addend = upstream,
                          .addend_scale = scale_.in(step.saved())};
    if (from_batch_) {
      to_input.map = {centre_.in(step.saved()), slope_.in(step.scratch()),
                      shift_.in(step.scratch())};
    }
    transform(queue, to_input);
  }

  void sum_gradients(const LockedQueue& queue, Operands<T> step,
                     const ActivateBackward<T>& pass) const {
    const ColumnWalk walk = sums_.in(step.scratch());
    queue.launch(walk.warps(), SumGradients<T>{walk, pass, step.input(), centre_.in(step.saved())});
    const DeriveNormBackward<T> derive{state(step), gradients_.in(step.scratch()),
                                       slope_.in(step.scratch()), shift_.in(step.scratch()),
                                       count(step)};
    queue.launch(channels_, FoldNormGradients<T>{walk.parts, step.gradient(batch_norm::weight),
                                                 step.gradient(batch_norm::bias), derive,
                                                 from_batch_ && !is_shared_});
    if (!is_shared_ || !request_.input_gradient) return;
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

  [[nodiscard]] DeriveNorm<T> derivation(Operands<T> step) const {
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
            .count = count(step)};
  }

  [[nodiscard]] NormState<T> state(Operands<T> step) const {
    return {channels_, settings().eps, moments_.in(step.saved()), centre_.in(step.saved()),
            scale_.in(step.saved())};
  }
  /// The values of a channel that the batch's statistics cover.
  [[nodiscard]] double count(Operands<T> step) const {
    if (!from_batch_) return 0;
    return batch_norm::Coverage(request_, step.lengths(), step.share()).whole;
  }
  [[nodiscard]] bool needs_sums() const { return from_batch_ || request_.parameter_gradients; }
  [[nodiscard]] const BatchNorm& settings() const {
    return request_.layer->template settings<BatchNorm>();
  }

  HelperRequest request_;
  bool from_batch_;
  bool is_shared_;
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
