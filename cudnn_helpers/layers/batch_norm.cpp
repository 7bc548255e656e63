#include "layers/builtin/batch_norm.hpp"

#include <lamina/layers/batch_norm.hpp>
#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

using batch_norm::bias;
using batch_norm::running_mean;
using batch_norm::running_var;
using batch_norm::weight;

// The persistent mode is faster, but limits the range of the values.
constexpr cudnnBatchNormMode_t mode = CUDNN_BATCHNORM_SPATIAL;

template <class T>
class BatchNormHelper final : public GpuHelper<T> {
 public:
  BatchNormHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context),
        settings_(request.layer->settings<BatchNorm>()),
        is_training_(request.mode == Mode::training),
        uses_batch_statistics_(batch_norm::uses_batch_statistics(request)),
        batch_(request.batch),
        channels_(request.layer->output_shape[0]),
        pixels_(pixels_of(request.layer->output_shape)),
        values_(describe_output(request)),
        per_channel_(describe_channels(request.dtype, request.layer->output_shape)),
        activation_(request, this->needs_),
        batch_mean_(this->needs_.saved_bytes, channels_),
        batch_inverse_deviation_(this->needs_.saved_bytes, channels_),
        unread_gradient_(this->needs_.backward_scratch_bytes,
                         request.input_gradient ? 0 : output_values(request)) {
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    if (is_training_) {
      // cuDNN updates the running statistics in place, but a pass may not write parameters. So it
      // works on copies, which become their next values.
      for (const std::string_view statistic : {running_mean, running_var}) {
        queue.gpu().copy(step.next_statistic(statistic), step.parameter(statistic),
                         channels_ * sizeof(T));
      }
    }
    if (uses_batch_statistics_) {
      normalise_by_batch(queue, step);
    } else {
      normalise_by_running(queue, step);
    }
    activation_.forward(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    const T* dy = activation_.backward(queue, step);
    // cuDNN gives no parameter gradients without the input's.
    T* dx = step.input_gradient();
    if (dx == nullptr) dx = unread_gradient_.in(step.scratch());
    if (uses_batch_statistics_) {
      backward_by_batch(queue, step, dy, dx);
    } else {
      backward_by_running(queue, step, dy, dx);
    }
  }

  void normalise_by_batch(const LockedQueue& queue, Operands<T> step) const {
    check(cudnnBatchNormalizationForwardTraining(
              queue.cudnn(), mode, &one<T>, &zero<T>, values_, step.input(), values_,
              activation_.input(step), per_channel_, step.parameter(weight), step.parameter(bias),
              1 - settings_.decay, step.next_statistic(running_mean),
              step.next_statistic(running_var), settings_.eps, batch_mean_.in(step.saved()),
              batch_inverse_deviation_.in(step.saved())),
          "run a batch norm in training");
  }

  void normalise_by_running(const LockedQueue& queue, Operands<T> step) const {
    check(cudnnBatchNormalizationForwardInference(
              queue.cudnn(), mode, &one<T>, &zero<T>, values_, step.input(), values_,
              activation_.input(step), per_channel_, step.parameter(weight), step.parameter(bias),
              step.parameter(running_mean), step.parameter(running_var), settings_.eps),
          "run a batch norm");
  }

  void backward_by_batch(const LockedQueue& queue, Operands<T> step, const T* dy, T* dx) const {
    check(cudnnBatchNormalizationBackward(
              queue.cudnn(), mode, &one<T>, &zero<T>, &one<T>, &zero<T>, values_, step.input(),
              values_, dy, values_, dx, per_channel_, step.parameter(weight), step.gradient(weight),
              step.gradient(bias), settings_.eps, batch_mean_.in(step.saved()),
              batch_inverse_deviation_.in(step.saved())),
          "run a batch norm backward");
  }

  void backward_by_running(const LockedQueue& queue, Operands<T> step, const T* dy, T* dx) const {
    queue.launch(channels_, FixedNormBackward<T>{.input = step.input(),
                                                 .upstream = dy,
                                                 .weight = step.parameter(weight),
                                                 .mean = step.parameter(running_mean),
                                                 .variance = step.parameter(running_var),
                                                 .input_gradient = dx,
                                                 .weight_gradient = step.gradient(weight),
                                                 .bias_gradient = step.gradient(bias),
                                                 .batch = batch_,
                                                 .channels = channels_,
                                                 .pixels = pixels_,
                                                 .eps = settings_.eps});
  }

  BatchNorm settings_;
  bool is_training_;
  bool uses_batch_statistics_;
  Index batch_;
  Index channels_;
  Index pixels_;
  TensorDescriptor values_;
  TensorDescriptor per_channel_;
  FinalActivation<T> activation_;
  Slot<T> batch_mean_;
  Slot<T> batch_inverse_deviation_;
  Slot<T> unread_gradient_;
};

}  // namespace

HelperChoice make_batch_norm(const HelperRequest& request, const Context& context) {
  if (request.shares_statistics && batch_norm::uses_batch_statistics(request)) {
    return make_shared_batch_norm(request, context);
  }
  // PyTorch keeps larger batches away from cuDNN's batch norm, which has failed on them.
  const Index largest_batch = batch_norm::uses_batch_statistics(request) ? 880'801 : 65'535;
  if (request.batch > largest_batch) throw Unsupported("the batch is too large for cuDNN");
  return make_helper<BatchNormHelper>(request, context);
}

}  // namespace lamina::cudnn
