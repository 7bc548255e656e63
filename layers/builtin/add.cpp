#include <lamina/layers/add.hpp>

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "layers/builtin/reference_maths.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

void list_fields(Object& /*object*/, Add& /*settings*/) {}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.reach = StepReach::own_step;
  layer.require_several_inputs();
  layer.output_shape = layer.input_shapes.front();
  for (std::size_t i = 1; i < layer.input_shapes.size(); ++i) {
    if (layer.input_shapes[i] == layer.output_shape) continue;
    throw InputError(fmt::format(
        "it cannot add {} and {}; give them one shape, as with a 1x1 conv2d on one branch",
        layer.describe_input(0), layer.describe_input(i)));
  }
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    std::copy_n(step.input(0), this->out_.size(), step.output());
    for (std::size_t k = 1; k < this->layer_.input_shapes.size(); ++k) {
      for (Index i = 0; i < this->out_.size(); ++i) step.output()[i] += step.input(k)[i];
    }
  }

  void backward(Operands<T> step) const override {
    for (std::size_t k = 0; k < this->layer_.input_shapes.size(); ++k) {
      if (T* gradient = step.input_gradient(k)) {
        std::copy_n(step.output_gradient(), this->out_.size(), gradient);
      }
    }
  }
};

}  // namespace

LayerType add_type() {
  return {Add::type, settings_fields<Add, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
