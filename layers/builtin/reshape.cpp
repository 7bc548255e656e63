#include <lamina/layers/reshape.hpp>

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Reshape& settings) { object.required("shape", settings.shape); }

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const Index values = layer.input_shape().elements();
  layer.output_shape = layer.settings<Reshape>().shape;
  if (layer.output_shape.elements() != values) {
    throw InputError(fmt::format(
        "its input {} has {} values, but the shape {} has {}; give a shape of as many, with no "
        "size for the batch",
        layer.describe_input(0), values, to_string(layer.output_shape),
        layer.output_shape.elements()));
  }
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    std::copy_n(step.input(), this->in_.size(), step.output());
  }

  void backward(Operands<T> step) const override {
    std::copy_n(step.output_gradient(), this->in_.size(), step.input_gradient());
  }
};

}  // namespace

LayerType reshape_type() {
  return {Reshape::type, settings_fields<Reshape, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
