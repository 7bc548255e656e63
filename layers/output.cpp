#include <lamina/layers/output.hpp>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "layers/layer.hpp"
#include "layers/reference_maths.hpp"

namespace lamina {

static std::span<const std::string_view> names_of(Loss /*loss*/) {
  static constexpr std::string_view names[] = {"negative_log_likelihood"};
  return names;
}

namespace {

void list_fields(Object& object, Output& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  object.optional("bias", settings.bias);
  object.optional("activation", settings.activation);
  object.optional("loss", settings.loss);
  weight_fields(object, settings);
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Output>();
  if (settings.activation != Activation::softmax && settings.activation != Activation::identity) {
    throw InputError(
        "the loss negative_log_likelihood takes the activation softmax, or identity for logits");
  }
  layer.output_shape = {settings.n_out};
  layer.activation = settings.activation;
  layer.is_output = true;
  add_weight_and_bias(layer, settings, defaults, {settings.n_out, layer.input_shape().elements()});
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
    reference::linear_forward(this->request_, step, logits);
    std::copy_n(logits, this->out_.size(), step.output());
    reference::activate(this->layer_.activation, this->out_, step.output());
    if (step.targets() == nullptr) return;
    const Index classes = this->out_.channels;
    for (Index n = 0; n < this->out_.batch; ++n) {
      step.losses()[n] = cross_entropy(logits + n * classes, step.targets() + n * classes);
    }
  }

  void backward(Operands<T> step) const override {
    const auto& out = this->out_;
    T* gradient = logit_gradient_.in(step.scratch());
    std::copy_n(logits_.in(step.saved()), out.size(), gradient);
    reference::activate(Activation::softmax, out, gradient);
    for (Index n = 0; n < out.batch; ++n) {
      const T* targets = step.targets() + n * out.channels;
      T* row = gradient + n * out.channels;
      T mass = 0;  // targets need not add up to 1
      for (Index c = 0; c < out.channels; ++c) mass += targets[c];
      for (Index c = 0; c < out.channels; ++c) {
        row[c] = (row[c] * mass - targets[c]) / static_cast<T>(out.batch);
      }
    }
    reference::linear_backward(this->request_, step, gradient);
  }

  /// From the logits, so that a probability too small to represent still has its true loss.
  T cross_entropy(const T* logits, const T* targets) const {
    const Index classes = this->out_.channels;
    const double largest = *std::max_element(logits, logits + classes);
    double sum = 0;
    for (Index c = 0; c < classes; ++c) sum += std::exp(logits[c] - largest);
    double loss = 0;
    for (Index c = 0; c < classes; ++c) loss += targets[c] * (largest - logits[c] + std::log(sum));
    return static_cast<T>(loss);
  }

  Slot<T> logits_;
  Slot<T> logit_gradient_;
};

}  // namespace

LayerType output_type() {
  return {Output::type, settings_fields<Output, list_fields>, resolve, make_helper<Reference>};
}

}  // namespace lamina
