// The shorthand for a dense layer and a loss, which run as one step.

#include <lamina/layers/output.hpp>

#include <algorithm>

#include "layers/losses/reference_loss.hpp"
#include "layers/losses/settings.hpp"

namespace lamina {
namespace {

/// `mse` keeps the softmax, because configs that leave the activation out rely on it.
bool softmax_means_default(Loss loss) {
  return loss != Loss::negative_log_likelihood && loss != Loss::mse;
}

Activation activation_of(const Output& settings) {
  const bool is_left_out = settings.activation == Activation::softmax &&
                           !settings.softmax_is_explicit && softmax_means_default(settings.loss);
  return is_left_out ? default_activation(settings.loss) : settings.activation;
}

void list_fields(Object& object, Output& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  object.optional("bias", settings.bias);
  std::optional<Activation> given;
  if (object.writing()) given = activation_of(settings);
  object.optional("activation", given);
  loss_fields(object, settings);
  weight_fields(object, settings);
  if (!object.reading()) return;
  settings.softmax_is_explicit =
      given == Activation::softmax && settings.loss != Loss::negative_log_likelihood;
  settings.activation = given.value_or(activation_of(settings));
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Output>();
  layer.output_shape = {settings.n_out};
  layer.activation = activation_of(settings);
  layer.loss = loss_spec_of(settings);
  add_weight_and_bias(layer, settings, defaults, {settings.n_out, layer.input_shape().elements()});
  check_loss(layer);
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
 public:
  explicit Reference(const HelperRequest& request)
      : reference::ReferenceHelper<T>(request),
        logits_(this->needs_.saved_bytes, this->out_.size()),
        logit_gradient_(this->needs_.backward_scratch_bytes, this->out_.size()) {}

 private:
  void forward(Operands<T> step) const override {
    T* logits = logits_.in(step.saved());
    linear_.forward(step, logits);
    std::copy_n(logits, this->out_.size(), step.output());
    this->activate_output(step);
    if (this->request_.loss) reference::loss_forward(this->request_, step, logits);
  }

  void backward(Operands<T> step) const override {
    T* gradient = logit_gradient_.in(step.scratch());
    if (this->request_.loss) {
      reference::loss_backward(this->request_, step, logits_.in(step.saved()), gradient);
    } else {
      std::copy_n(step.output_gradient(), this->out_.size(), gradient);
      this->activation_backward(step, gradient);
    }
    linear_.backward(step, gradient);
  }

  Slot<T> logits_;
  Slot<T> logit_gradient_;
  reference::Linear<T> linear_{this->request_, this->needs_};
};

}  // namespace

LayerType output_type() {
  return {Output::type, settings_fields<Output, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
