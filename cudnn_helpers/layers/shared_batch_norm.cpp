// Batch norm over a batch that other ranks share, for which cuDNN has no call. The GPU sums each
// plane, and the host combines the planes and the ranks.

#include <cmath>
#include <vector>

#include <lamina/layers/batch_norm.hpp>
#include "core/team.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"
#include "layers/builtin/batch_norm.hpp"

namespace lamina::cudnn {
namespace {

template <class Value>
std::vector<Value> fetch(const LockedQueue& queue, const Value* from, Index count) {
  std::vector<Value> values(count);
  queue.gpu().download(values.data(), from, count * sizeof(Value));
  return values;
}

template <class Value>
void place(const LockedQueue& queue, const std::vector<Value>& values, Value* to) {
  queue.gpu().upload(to, values.data(), values.size() * sizeof(Value));
}

template <class T>
class SharedBatchNorm final : public GpuHelper<T> {
 public:
  SharedBatchNorm(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context),
        settings_(request.layer->settings<BatchNorm>()),
        batch_(request.batch),
        channels_(request.layer->output_shape[0]),
        pixels_(pixels_of(request.layer->output_shape)),
        activation_(request, this->needs_),
        moments_(this->needs_.saved_bytes, 2 * channels_),
        pairs_(this->needs_.forward_scratch_bytes, 2 * batch_ * channels_),
        factors_(this->needs_.forward_scratch_bytes, 3 * channels_) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    this->needs_.backward_reads_input = true;
    this->needs_.algorithm = own_kernel;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    const std::vector<double> moments = measure(queue, step);
    place(queue, moments, moments_.in(step.saved()));
    propose_running_statistics(queue, step, moments);
    const std::vector<T> weights = fetch(queue, step.parameter(batch_norm::weight), channels_);
    const std::vector<T> biases = fetch(queue, step.parameter(batch_norm::bias), channels_);
    std::vector<double> factors(3 * channels_);
    for (Index c = 0; c < channels_; ++c) {
      factors[3 * c] = weights[c] / deviation(moments, c);
      factors[3 * c + 1] = biases[c];
    }
    map(queue, step, nullptr, factors, activation_.input(step));
    activation_.forward(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    const T* upstream = activation_.backward(queue, step);
    const std::vector<double> moments = fetch(queue, moments_.in(step.saved()), 2 * channels_);
    std::vector<double> gradients = parameter_gradients(queue, step, upstream, moments);
    if (step.input_gradient() == nullptr) return;
    batch_norm::combine_sums(*step.share(), gradients);
    const std::vector<T> weights = fetch(queue, step.parameter(batch_norm::weight), channels_);
    std::vector<double> factors(3 * channels_);
    for (Index c = 0; c < channels_; ++c) {
      const double scale = weights[c] / deviation(moments, c);
      factors[3 * c] = -scale * gradients[channels_ + c] / deviation(moments, c) / count(step);
      factors[3 * c + 1] = -scale * gradients[c] / count(step);
      factors[3 * c + 2] = scale;
    }
    map(queue, step, upstream, factors, step.input_gradient());
  }

  /// The whole batch's means, and then its variances.
  [[nodiscard]] std::vector<double> measure(const LockedQueue& queue, Operands<T> step) const {
    const Index planes = batch_ * channels_;
    queue.launch(planes, PlaneMoments<T>{step.input(), pairs_.in(step.scratch()), pixels_});
    const std::vector<double> pairs = fetch(queue, pairs_.in(step.scratch()), 2 * planes);
    std::vector<double> moments(2 * channels_);
    const std::span means = std::span(moments).first(channels_);
    const std::span variances = std::span(moments).last(channels_);
    const double part = 1 / static_cast<double>(batch_);
    for (Index p = 0; p < planes; ++p) means[p % channels_] += part * pairs[2 * p];
    for (Index p = 0; p < planes; ++p) {
      variances[p % channels_] +=
          part * (pairs[2 * p + 1] + std::pow(pairs[2 * p] - means[p % channels_], 2));
    }
    batch_norm::combine_moments(*step.share(), means, variances);
    return moments;
  }

  void propose_running_statistics(const LockedQueue& queue, Operands<T> step,
                                  std::span<const double> moments) const {
    const auto blend = [&](std::string_view statistic, std::span<const double> batch,
                           double correction) {
      std::vector<T> values = fetch(queue, step.parameter(statistic), channels_);
      for (Index c = 0; c < channels_; ++c) {
        values[c] = static_cast<T>(settings_.decay * values[c] +
                                   (1 - settings_.decay) * correction * batch[c]);
      }
      place(queue, values, step.next_statistic(statistic));
    };
    blend(batch_norm::running_mean, moments.first(channels_), 1);
    blend(batch_norm::running_var, moments.last(channels_), count(step) / (count(step) - 1));
  }

  /// Writes this rank's gradients of the parameters, and also returns them: those of the biases,
  /// and then those of the weights.
  std::vector<double> parameter_gradients(const LockedQueue& queue, Operands<T> step,
                                          const T* upstream,
                                          std::span<const double> moments) const {
    const Index planes = batch_ * channels_;
    queue.launch(planes, PlaneCovariance<T>{step.input(), upstream, moments_.in(step.saved()),
                                            pairs_.in(step.scratch()), channels_, pixels_});
    const std::vector<double> pairs = fetch(queue, pairs_.in(step.scratch()), 2 * planes);
    std::vector<double> gradients(2 * channels_);
    for (Index p = 0; p < planes; ++p) {
      const Index c = p % channels_;
      gradients[c] += pairs[2 * p];
      gradients[channels_ + c] += pairs[2 * p + 1] / deviation(moments, c);
    }
    const auto middle = gradients.begin() + channels_;
    place(queue, std::vector<T>(gradients.begin(), middle), step.gradient(batch_norm::bias));
    place(queue, std::vector<T>(middle, gradients.end()), step.gradient(batch_norm::weight));
    return gradients;
  }

  void map(const LockedQueue& queue, Operands<T> step, const T* upstream,
           const std::vector<double>& factors, T* to) const {
    place(queue, factors, factors_.in(step.scratch()));
    queue.launch(batch_ * channels_ * pixels_,
                 MapChannels<T>{step.input(), upstream, moments_.in(step.saved()),
                                factors_.in(step.scratch()), to, channels_, pixels_});
  }

  [[nodiscard]] double count(Operands<T> step) const {
    return static_cast<double>(step.share()->total * pixels_);
  }
  [[nodiscard]] double deviation(std::span<const double> moments, Index channel) const {
    return std::sqrt(moments[channels_ + channel] + settings_.eps);
  }

  BatchNorm settings_;
  Index batch_;
  Index channels_;
  Index pixels_;
  FinalActivation<T> activation_;
  Slot<double> moments_;
  Slot<double> pairs_;
  Slot<double> factors_;
};

}  // namespace

HelperChoice make_shared_batch_norm(const HelperRequest& request, const Context& context) {
  return make_helper<SharedBatchNorm>(request, context);
}

}  // namespace lamina::cudnn
