#include <lamina/layers/layer_norm.hpp>

#include <cmath>

#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, LayerNorm& settings) {
  object.optional("eps", settings.eps, positive);
  object.optional("activation", settings.activation);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.output_shape = layer.input_shape();
  layer.activation = layer.settings<LayerNorm>().activation;
  layer.reach = StepReach::own_step;
  const Shape channels{layer.output_shape[0]};
  layer.parameters = {{.name = std::string(weight_name), .shape = channels, .mean = 1},
                      {.name = std::string(bias_name), .shape = channels}};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  struct Moments {
    double mean;
    double deviation;
  };

  void forward(Operands<T> step) const override {
    const auto& in = this->in_;
    const T* weight = step.parameter(weight_name);
    const T* bias = step.parameter(bias_name);
    in.each_example([&](Index n) {
      for (Index p = 0; p < in.pixels; ++p) {
        moments_.in(step.saved())[n * in.pixels + p] = measure(step, n, p);
        for (Index c = 0; c < in.channels; ++c) {
          step.output()[in.at(n, c, p)] =
              static_cast<T>(normalised(step, n, c, p) * weight[c] + bias[c]);
        }
      }
    });
    this->activate_output(step);
  }

  void backward(Operands<T> step) const override {
    const auto& in = this->in_;
    this->activation_backward(step, step.output_gradient());
    reference::bias_gradient(in, step.output_gradient(), step.gradient(bias_name));
    in.each_channel([&](Index c) {
      double sum = 0;
      for (Index n = 0; n < in.batch; ++n) {
        for (Index p = 0; p < in.pixels; ++p) {
          sum += step.output_gradient()[in.at(n, c, p)] * normalised(step, n, c, p);
        }
      }
      step.gradient(weight_name)[c] = static_cast<T>(sum);
    });
    if (!this->request_.input_gradient) return;
    in.each_example([&](Index n) {
      for (Index p = 0; p < in.pixels; ++p) find_input_gradient(step, n, p);
    });
  }

  void find_input_gradient(Operands<T> step, Index n, Index p) const {
    const auto& in = this->in_;
    const T* weight = step.parameter(weight_name);
    const auto upstream = [&](Index c) {
      return static_cast<double>(step.output_gradient()[in.at(n, c, p)]) * weight[c];
    };
    const double mean = mean_over_channels(upstream);
    const double covariance =
        mean_over_channels([&](Index c) { return upstream(c) * normalised(step, n, c, p); });
    const double deviation = moments_.in(step.saved())[n * in.pixels + p].deviation;
    for (Index c = 0; c < in.channels; ++c) {
      step.input_gradient()[in.at(n, c, p)] =
          static_cast<T>((upstream(c) - mean - normalised(step, n, c, p) * covariance) / deviation);
    }
  }

  [[nodiscard]] Moments measure(Operands<T> step, Index n, Index p) const {
    const auto value = [&](Index c) { return step.input()[this->in_.at(n, c, p)]; };
    const double mean = mean_over_channels(value);
    const double variance =
        mean_over_channels([&](Index c) { return std::pow(value(c) - mean, 2); });
    return {mean, std::sqrt(variance + this->layer_.template settings<LayerNorm>().eps)};
  }

  [[nodiscard]] double normalised(Operands<T> step, Index n, Index c, Index p) const {
    const Moments moments = moments_.in(step.saved())[n * this->in_.pixels + p];
    return (step.input()[this->in_.at(n, c, p)] - moments.mean) / moments.deviation;
  }

  template <class Term>
  [[nodiscard]] double mean_over_channels(const Term& term) const {
    double sum = 0;
    for (Index c = 0; c < this->in_.channels; ++c) sum += term(c);
    return sum / static_cast<double>(this->in_.channels);
  }

  Slot<Moments> moments_{this->needs_.saved_bytes, this->in_.batch* this->in_.pixels};
};

}  // namespace

LayerType layer_norm_type() {
  return {LayerNorm::type, settings_fields<LayerNorm, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
