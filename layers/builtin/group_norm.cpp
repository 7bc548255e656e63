#include <lamina/layers/group_norm.hpp>

#include <algorithm>
#include <cmath>

#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, GroupNorm& settings) {
  object.required("groups", settings.groups, size_from_one);
  object.optional("eps", settings.eps, positive);
  object.optional("activation", settings.activation);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto& settings = layer.settings<GroupNorm>();
  layer.require_groups(settings.groups);
  layer.output_shape = layer.input_shape();
  layer.activation = settings.activation;
  layer.reach = StepReach::any_steps;
  const Shape channels{layer.output_shape[0]};
  layer.parameters = {{.name = std::string(weight_name), .shape = channels, .mean = 1},
                      {.name = std::string(bias_name), .shape = channels}};
}

/// A group is one example's. They are numbered through the batch.
template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  struct Moments {
    double mean;
    double deviation;
  };

  void forward(Operands<T> step) const override {
    const T* weight = step.parameter(weight_name);
    const T* bias = step.parameter(bias_name);
    std::fill_n(step.output(), this->out_.size(), T{0});  // for the padding
    each_group([&](Index group) {
      moments_.in(step.saved())[group] = measure(step, group);
      for_group(step, group, [&](Index i, Index c) {
        step.output()[i] = static_cast<T>(normalised(step, i) * weight[c] + bias[c]);
      });
    });
    this->activate_output(step);
  }

  void backward(Operands<T> step) const override {
    const auto& in = this->in_;
    this->activation_backward(step, step.output_gradient());
    reference::bias_gradient(in, step.output_gradient(), step.gradient(bias_name));
    in.each_channel([&](Index c) {
      double sum = 0;
      in.for_channel(c, [&](Index i) { sum += step.output_gradient()[i] * normalised(step, i); });
      step.gradient(weight_name)[c] = static_cast<T>(sum);
    });
    if (this->request_.input_gradient) {
      each_group([&](Index group) { find_input_gradient(step, group); });
    }
  }

  void find_input_gradient(Operands<T> step, Index group) const {
    const T* weight = step.parameter(weight_name);
    const auto upstream = [&](Index i, Index c) {
      return static_cast<double>(step.output_gradient()[i]) * weight[c];
    };
    const double mean = mean_over(step, group, upstream);
    const double covariance = mean_over(
        step, group, [&](Index i, Index c) { return upstream(i, c) * normalised(step, i); });
    const double deviation = moments_.in(step.saved())[group].deviation;
    for_group(step, group, [&](Index i, Index c) {
      step.input_gradient()[i] =
          static_cast<T>((upstream(i, c) - mean - normalised(step, i) * covariance) / deviation);
    });
  }

  [[nodiscard]] Moments measure(Operands<T> step, Index group) const {
    const double mean = mean_over(step, group, [&](Index i, Index) { return step.input()[i]; });
    const double variance =
        mean_over(step, group, [&](Index i, Index) { return std::pow(step.input()[i] - mean, 2); });
    return {mean, std::sqrt(variance + settings_.eps)};
  }

  [[nodiscard]] double normalised(Operands<T> step, Index i) const {
    const Moments moments = moments_.in(step.saved())[i / (width_ * this->in_.pixels)];
    return (step.input()[i] - moments.mean) / moments.deviation;
  }

  template <class Visit>
  void each_group(const Visit& visit) const {
    const auto& in = this->in_;
    reference::in_parallel(in.threads, in.batch * settings_.groups, width_ * in.pixels, visit);
  }

  /// Calls `visit(position in the batch, channel)` for the real steps.
  template <class Visit>
  void for_group(Operands<T> step, Index group, const Visit& visit) const {
    const Index example = group / settings_.groups;
    const Index first = group % settings_.groups * width_;
    const Index length = input_lengths(this->layer_, step.lengths())[example];
    for (Index c = first; c < first + width_; ++c) {
      for (Index p = 0; p < length; ++p) visit(this->in_.at(example, c, p), c);
    }
  }

  template <class Term>
  [[nodiscard]] double mean_over(Operands<T> step, Index group, const Term& term) const {
    double sum = 0;
    double count = 0;
    for_group(step, group, [&](Index i, Index c) {
      sum += term(i, c);
      ++count;
    });
    return sum / count;
  }

  GroupNorm settings_ = this->layer_.template settings<GroupNorm>();
  Index width_ = this->in_.channels / settings_.groups;
  Slot<Moments> moments_{this->needs_.saved_bytes, this->in_.batch* settings_.groups};
};

}  // namespace

LayerType group_norm_type() {
  return {GroupNorm::type, settings_fields<GroupNorm, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
