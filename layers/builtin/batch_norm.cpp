#include <lamina/layers/batch_norm.hpp>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/team.hpp"
#include "layers/builtin/batch_norm.hpp"
#include "layers/builtin/reference_maths.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, BatchNorm& settings) {
  object.optional("eps", settings.eps, positive);
  object.optional("decay", settings.decay, zero_to_one);
  object.optional("activation", settings.activation);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.reach = StepReach::own_step;
  layer.output_shape = layer.input_shape();
  layer.activation = layer.settings<BatchNorm>().activation;
  layer.couples_examples = true;
  const Shape channels{layer.output_shape[0]};
  layer.parameters = {{.name = "weight", .shape = channels, .mean = 1},
                      {.name = "bias", .shape = channels},
                      {.name = "running_mean", .shape = channels, .is_statistic = true},
                      {.name = "running_var", .shape = channels, .mean = 1, .is_statistic = true}};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
 public:
  explicit Reference(const HelperRequest& request)
      : reference::ReferenceHelper<T>(request),
        channels_(this->in_.channels),
        means_(this->needs_.saved_bytes, channels_),
        variances_(this->needs_.saved_bytes, channels_),
        sums_(this->needs_.backward_scratch_bytes, 2 * channels_) {}

 private:
  void forward(Operands<T> step) const override {
    find_statistics(step);
    this->in_.each_channel([&](Index c) {
      const auto normalised = normaliser(step, c);
      const double weight = step.parameter(batch_norm::weight)[c];
      const double bias = step.parameter(batch_norm::bias)[c];
      this->in_.for_channel(
          c, [&](Index i) { step.output()[i] = static_cast<T>(normalised(i) * weight + bias); });
      if (this->request_.mode == Mode::training) propose_running_statistics(step, c);
    });
    this->activate_output(step);
  }

  void backward(Operands<T> step) const override {
    T* upstream = step.output_gradient();
    this->activation_backward(step, upstream);
    const std::span sums(sums_.in(step.scratch()), 2 * channels_);
    const std::span bias_gradient = sums.first(channels_);
    const std::span weight_gradient = sums.last(channels_);
    this->in_.each_channel([&](Index c) {
      const auto normalised = normaliser(step, c);
      double sum = 0;
      double weighted_sum = 0;
      this->in_.for_channel(c, [&](Index i) {
        sum += upstream[i];
        weighted_sum += upstream[i] * normalised(i);
      });
      bias_gradient[c] = sum;
      weight_gradient[c] = weighted_sum;
      step.gradient(batch_norm::bias)[c] = static_cast<T>(bias_gradient[c]);
      step.gradient(batch_norm::weight)[c] = static_cast<T>(weight_gradient[c]);
    });
    if (!this->request_.input_gradient) return;

    const batch_norm::Coverage covered = coverage(step);
    if (covered.is_shared) batch_norm::combine_sums(*step.share(), sums);
    this->in_.each_channel([&](Index c) {
      const auto normalised = normaliser(step, c);
      const double scale = step.parameter(batch_norm::weight)[c] / deviation(step, c);
      this->in_.for_channel(c, [&](Index i) {
        const double through_statistics =
            covered.from_batch
                ? (bias_gradient[c] + normalised(i) * weight_gradient[c]) / covered.whole
                : 0;
        step.input_gradient()[i] = static_cast<T>(scale * (upstream[i] - through_statistics));
      });
    });
  }

  [[nodiscard]] const BatchNorm& settings() const {
    return this->layer_.template settings<BatchNorm>();
  }
  [[nodiscard]] batch_norm::Coverage coverage(Operands<T> step) const {
    return {this->request_, step.lengths(), step.share()};
  }
  /// Calls `visit(position)` for every real value of one channel.
  template <class Visit>
  void for_channel(Operands<T> step, Index channel, const Visit& visit) const {
    const Lengths lengths = input_lengths(this->layer_, step.lengths());
    for (Index n = 0; n < this->in_.batch; ++n) {
      const Index length = lengths[n];
      for (Index p = 0; p < length; ++p) visit(this->in_.at(n, channel, p));
    }
  }
  [[nodiscard]] double deviation(Operands<T> step, Index channel) const {
    return std::sqrt(variances_.in(step.saved())[channel] + settings().eps);
  }
  /// Gives the normalised input at a position in this channel.
  [[nodiscard]] auto normaliser(Operands<T> step, Index channel) const {
    return [input = step.input(), mean = means_.in(step.saved())[channel],
            by = deviation(step, channel)](Index i) { return (input[i] - mean) / by; };
  }

  void find_statistics(Operands<T> step) const {
    const std::span means(means_.in(step.saved()), channels_);
    const std::span variances(variances_.in(step.saved()), channels_);
    const batch_norm::Coverage covered = coverage(step);
    if (!covered.from_batch) {
      std::copy_n(step.parameter(batch_norm::running_mean), channels_, means.begin());
      std::copy_n(step.parameter(batch_norm::running_var), channels_, variances.begin());
      return;
    }
    const double own_values = std::max(covered.own, 1.0);
    this->in_.each_channel([&](Index c) {
      double sum = 0;
      for_channel(step, c, [&](Index i) { sum += step.input()[i]; });
      means[c] = sum / own_values;
      double squares = 0;
      for_channel(step, c, [&](Index i) { squares += std::pow(step.input()[i] - means[c], 2); });
      variances[c] = squares / own_values;
    });
    if (covered.is_shared) batch_norm::combine_moments(*step.share(), covered, means, variances);
  }

  void propose_running_statistics(Operands<T> step, Index channel) const {
    double mean = step.parameter(batch_norm::running_mean)[channel];
    double variance = step.parameter(batch_norm::running_var)[channel];
    if (const batch_norm::Coverage covered = coverage(step); covered.from_batch) {
      const double decay = settings().decay;
      const double unbiased =
          variances_.in(step.saved())[channel] * covered.whole / (covered.whole - 1);
      mean = decay * mean + (1 - decay) * means_.in(step.saved())[channel];
      variance = decay * variance + (1 - decay) * unbiased;
    }
    step.next_statistic(batch_norm::running_mean)[channel] = static_cast<T>(mean);
    step.next_statistic(batch_norm::running_var)[channel] = static_cast<T>(variance);
  }

  Index channels_;
  Slot<double> means_;
  Slot<double> variances_;  ///< biased
  Slot<double> sums_;
};

}  // namespace

batch_norm::Coverage::Coverage(const HelperRequest& request, const Index* lengths,
                               const BatchShare* share) {
  const Lengths of_batch = input_lengths(*request.layer, lengths);
  own = whole = static_cast<double>(of_batch.total(request.batch));
  if (request.shares_statistics) {
    const Index* of_all = share->lengths.empty() ? nullptr : share->lengths.data();
    whole = static_cast<double>(input_lengths(*request.layer, of_all).total(share->total));
  }
  from_batch = uses_batch_statistics(request) && whole > 1;
  is_shared = from_batch && request.shares_statistics;
}

// In two rounds, because a sum of squares about anything but the mean would cancel.
void batch_norm::combine_moments(const BatchShare& share, const Coverage& coverage,
                                 std::span<double> means, std::span<double> variances) {
  const double weight = coverage.own / coverage.whole;
  const std::vector<double> own_means(means.begin(), means.end());
  for (double& mean : means) mean *= weight;
  combine_sums(share, means);
  for (std::size_t c = 0; c < means.size(); ++c) {
    variances[c] = weight * (variances[c] + std::pow(own_means[c] - means[c], 2));
  }
  combine_sums(share, variances);
}

void batch_norm::combine_sums(const BatchShare& share, std::span<double> sums) {
  if (share.count == 0) std::ranges::fill(sums, 0.0);
  share.team->sum(sums);
}

LayerType batch_norm_type() {
  return {BatchNorm::type, settings_fields<BatchNorm, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
