#include <lamina/layers/scale.hpp>

#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, ScaleLayer& settings) {
  object.optional("initial", settings.initial);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.output_shape = layer.input_shape();
  layer.reach = StepReach::own_step;
  layer.parameters = {{.name = std::string(weight_name),
                       .shape = {layer.output_shape[0]},
                       .mean = layer.settings<ScaleLayer>().initial}};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override { scale(step, step.input(), step.output()); }

  void backward(Operands<T> step) const override {
    this->in_.each_channel([&](Index c) {
      double sum = 0;
      this->in_.for_channel(c, [&](Index i) {
        sum += static_cast<double>(step.output_gradient()[i]) * step.input()[i];
      });
      step.gradient(weight_name)[c] = static_cast<T>(sum);
    });
    if (this->request_.input_gradient) scale(step, step.output_gradient(), step.input_gradient());
  }

  void scale(Operands<T> step, const T* from, T* to) const {
    const T* weight = step.parameter(weight_name);
    this->in_.each_channel(
        [&](Index c) { this->in_.for_channel(c, [&](Index i) { to[i] = from[i] * weight[c]; }); });
  }
};

}  // namespace

LayerType scale_type() {
  return {ScaleLayer::type, settings_fields<ScaleLayer, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
