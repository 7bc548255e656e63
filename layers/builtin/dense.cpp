#include <lamina/layers/dense.hpp>

#include "layers/builtin/reference_maths.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Dense& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  object.optional("bias", settings.bias);
  object.optional("activation", settings.activation);
  weight_fields(object, settings);
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Dense>();
  layer.output_shape = {settings.n_out};
  layer.activation = settings.activation.value_or(defaults.activation);
  add_weight_and_bias(layer, settings, defaults, {settings.n_out, layer.input_shape().elements()});
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    linear_.forward(step, step.output());
    this->activate_output(step);
  }

  void backward(Operands<T> step) const override {
    this->activation_backward(step, step.output_gradient());
    linear_.backward(step, step.output_gradient());
  }

  reference::Linear<T> linear_{this->request_, this->needs_};
};

}  // namespace

LayerType dense_type() {
  return {Dense::type, settings_fields<Dense, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
