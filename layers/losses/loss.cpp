#include <lamina/layers/loss.hpp>

#include <algorithm>

#include "layers/losses/reference_loss.hpp"
#include "layers/losses/settings.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, LossLayer& settings) {
  object.optional("activation", settings.activation);
  loss_fields(object, settings);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto& settings = layer.settings<LossLayer>();
  layer.output_shape = layer.input_shape();
  layer.reach = StepReach::own_step;
  layer.activation = settings.activation.value_or(default_activation(settings.loss));
  layer.loss.emplace(loss_spec_of(settings)).allows_unlabelled = true;
  check_loss(layer);
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    std::copy_n(step.input(), this->out_.size(), step.output());
    this->activate_output(step);
    if (this->request_.loss) reference::loss_forward(this->request_, step, step.input());
  }

  void backward(Operands<T> step) const override {
    if (this->request_.loss) {
      reference::loss_backward(this->request_, step, step.input(), step.input_gradient());
      return;
    }
    std::copy_n(step.output_gradient(), this->out_.size(), step.input_gradient());
    this->activation_backward(step, step.input_gradient());
  }
};

}  // namespace

LayerType loss_type() {
  return {LossLayer::type, settings_fields<LossLayer, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
