#include <lamina/layers/output.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "layers/builtin/reference_maths.hpp"
#include "layers/losses/loss.hpp"

namespace lamina {

static std::span<const std::string_view> names_of(Loss /*loss*/) {
  static constexpr std::string_view names[] = {"negative_log_likelihood", "binary_cross_entropy",
                                               "mse"};
  return names;
}

namespace {

void list_fields(Object& object, Output& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  object.optional("bias", settings.bias);
  object.optional("activation", settings.activation);
  object.optional("loss", settings.loss);
  object.optional("label_smoothing", settings.label_smoothing, zero_to_below_one);
  object.optional_if("class_weights", !settings.class_weights.empty(), settings.class_weights,
                     non_negative);
  weight_fields(object, settings);
}

void check_loss(const Output& settings) {
  const Activation natural =
      settings.loss == Loss::binary_cross_entropy ? Activation::sigmoid : Activation::softmax;
  if (settings.loss != Loss::mse && settings.activation != natural &&
      settings.activation != Activation::identity) {
    throw InputError(
        fmt::format("the loss {} takes the activation {}, or identity for logits, but not {}; set "
                    "\"activation\"",
                    name_of(settings.loss), name_of(natural), name_of(settings.activation)));
  }
  if (settings.loss == Loss::mse && settings.label_smoothing != 0) {
    throw InputError("label_smoothing is for the cross-entropies, and not for mse; remove it");
  }
  const Index weights = std::ssize(settings.class_weights);
  if (weights != 0 && weights != settings.n_out) {
    throw InputError(fmt::format("class_weights has {} values, but n_out is {}; give one for each",
                                 weights, settings.n_out));
  }
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Output>();
  check_loss(settings);
  if (settings.n_out > limits::outputs) {
    throw InputError(fmt::format("n_out is past the limit of {} outputs", limits::outputs));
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
    this->activate_output(step);
    if (step.targets() == nullptr) return;
    const Index classes = this->out_.channels;
    for (Index n = 0; n < this->out_.batch; ++n) {
      const Index row = n * classes;
      step.losses()[n] = loss() == Loss::negative_log_likelihood
                             ? cross_entropy(logits + row, step.targets() + row)
                             : sum_of_terms(step, row);
    }
  }

  void backward(Operands<T> step) const override {
    T* gradient = logit_gradient_.in(step.scratch());
    switch (loss()) {
      case Loss::negative_log_likelihood: cross_entropy_backward(step, gradient); break;
      case Loss::binary_cross_entropy:
        std::copy_n(logits_.in(step.saved()), this->out_.size(), gradient);
        reference::activate(Activation::sigmoid, this->out_, gradient);
        weigh_errors(step, gradient, 1, gradient);
        break;
      case Loss::mse:
        weigh_errors(step, step.output(), 2 / static_cast<T>(this->out_.channels), gradient);
        this->activation_backward(step, gradient);
    }
    for (Index i = 0; i < this->out_.size(); ++i) gradient[i] /= static_cast<T>(this->out_.batch);
    reference::linear_backward(this->request_, step, gradient);
  }

  [[nodiscard]] Loss loss() const { return this->layer_.template settings<Output>().loss; }
  [[nodiscard]] T class_weight(Operands<T> step, Index position) const {
    return step.targets()[this->out_.size() + position % this->out_.channels];
  }

  /// One example's binary cross-entropy, from the logits, or its mean squared error.
  [[nodiscard]] T sum_of_terms(Operands<T> step, Index row) const {
    double sum = 0;
    for (Index i = row; i < row + this->out_.channels; ++i) {
      const double logit = logits_.in(step.saved())[i];
      const double target = step.targets()[i];
      const double term =
          loss() == Loss::mse
              ? std::pow(step.output()[i] - target, 2) / static_cast<double>(this->out_.channels)
              : std::max(logit, 0.0) - logit * target + std::log1p(std::exp(-std::abs(logit)));
      sum += class_weight(step, i) * term;
    }
    return static_cast<T>(sum);
  }

  void weigh_errors(Operands<T> step, const T* predictions, T factor, T* to) const {
    for (Index i = 0; i < this->out_.size(); ++i) {
      to[i] = factor * class_weight(step, i) * (predictions[i] - step.targets()[i]);
    }
  }

  void cross_entropy_backward(Operands<T> step, T* gradient) const {
    const auto& out = this->out_;
    std::copy_n(logits_.in(step.saved()), out.size(), gradient);
    reference::activate(Activation::softmax, out, gradient);
    for (Index n = 0; n < out.batch; ++n) {
      const T* targets = step.targets() + n * out.channels;
      T* row = gradient + n * out.channels;
      T mass = 0;  // targets need not add up to 1
      for (Index c = 0; c < out.channels; ++c) mass += targets[c];
      for (Index c = 0; c < out.channels; ++c) row[c] = row[c] * mass - targets[c];
    }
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

void finish_loss_inputs(const Layer& output, Tensor& inputs) {
  const auto& settings = output.settings<Output>();
  const Index classes = settings.n_out;
  const bool is_likelihood = settings.loss == Loss::negative_log_likelihood;
  with_float_type(inputs.dtype(), [&]<class T>() {
    const std::span<T> weights = inputs.values<T>().last(classes);
    std::ranges::fill(weights, T{1});
    std::ranges::copy(settings.class_weights, weights.begin());
    if (settings.label_smoothing == 0 && settings.class_weights.empty()) return;
    const double even_odds = 1 / static_cast<double>(is_likelihood ? classes : 2);
    T* targets = inputs.values<T>().data();
    for (Index i = 0; i < inputs.size() - classes; ++i) {
      const double smooth = std::lerp(double{targets[i]}, even_odds, settings.label_smoothing);
      targets[i] = static_cast<T>(is_likelihood ? smooth * weights[i % classes] : smooth);
    }
  });
}

void scale_loss(const Layer& output, double factor, Tensor& inputs) {
  const bool is_likelihood = output.settings<Output>().loss == Loss::negative_log_likelihood;
  with_float_type(inputs.dtype(), [&]<class T>() {
    for (T& value :
         inputs.values<T>().last(is_likelihood ? inputs.size() : output.output_shape[0])) {
      value = static_cast<T>(value * factor);
    }
  });
}

LayerType output_type() {
  return {Output::type, settings_fields<Output, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
