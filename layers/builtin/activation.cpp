#include <lamina/layers/activation.hpp>

#include <algorithm>

#include "layers/builtin/reference_maths.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, ActivationLayer& settings) {
  object.optional("activation", settings.activation);
}

void resolve(Layer& layer, const Defaults& defaults) {
  layer.reach = StepReach::own_step;
  layer.output_shape = layer.input_shape();
  layer.activation = layer.settings<ActivationLayer>().activation.value_or(defaults.activation);
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    std::copy_n(step.input(), this->in_.size(), step.output());
    this->activate_output(step);
  }

  void backward(Operands<T> step) const override {
    std::copy_n(step.output_gradient(), this->in_.size(), step.input_gradient());
    this->activation_backward(step, step.input_gradient());
  }
};

}  // namespace

LayerType activation_type() {
  return {ActivationLayer::type, settings_fields<ActivationLayer, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
