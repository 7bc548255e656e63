#include "layers/losses/reference_loss.hpp"

#include <algorithm>
#include <cmath>

#include "layers/losses/settings.hpp"

namespace lamina::reference {
namespace {

double error_term(const LossSpec& spec, double error) {
  const double size = std::abs(error);
  if (spec.kind == Loss::mse) return error * error;
  if (spec.kind == Loss::mae) return size;
  return size <= spec.delta ? error * error / 2 : spec.delta * (size - spec.delta / 2);
}

/// The slope of `error_term`. That of the absolute error is 0 at 0.
double error_slope(const LossSpec& spec, double error) {
  if (spec.kind == Loss::mse) return 2 * error;
  if (spec.kind == Loss::huber) return std::clamp(error, -spec.delta, spec.delta);
  return error == 0 || std::isnan(error) ? error : std::copysign(1.0, error);
}

/// The channels at one position of one example.
template <class T>
class Position {
 public:
  Position(const HelperRequest& request, Operands<T> step, const T* logits, Index example,
           Index pixel)
      : spec_(request.layer->loss.value()),
        extent_(request.batch, request.layer->output_shape),
        step_(step),
        logits_(logits),
        first_(extent_.at(example, 0, pixel)),
        weight_(step.loss_weights()[example * extent_.pixels + pixel]) {}

  [[nodiscard]] double weighted_loss() const {
    if (weight_ == 0) return 0;
    if (spec_.kind == Loss::negative_log_likelihood) return weight_ * cross_entropy();
    double sum = 0;
    for (Index c = 0; c < extent_.channels; ++c) sum += step_.class_weights()[c] * term(at(c));
    return weight_ * sum;
  }

  /// For a cross-entropy, `values` holds the probabilities. It gets the gradient of the mean loss:
  /// with respect to the logits for those, and to the outputs for the other losses.
  void backward(T* values) const {
    double mass = 0;  // targets need not add up to 1
    for (Index c = 0; c < extent_.channels; ++c) mass += step_.targets()[at(c)];
    for (Index c = 0; c < extent_.channels; ++c) {
      const Index i = at(c);
      const double slope = spec_.kind == Loss::negative_log_likelihood
                               ? values[i] * mass - step_.targets()[i]
                               : step_.class_weights()[c] * term_slope(i, values[i]);
      values[i] = static_cast<T>(weight_ * slope / static_cast<double>(extent_.batch));
    }
  }

  /// Where nothing is labelled, not even a NaN has a gradient.
  void clear_if_weightless(T* gradient) const {
    for (Index c = 0; c < extent_.channels && weight_ == 0; ++c) gradient[at(c)] = 0;
  }

 private:
  [[nodiscard]] Index at(Index channel) const { return first_ + channel * extent_.pixels; }
  [[nodiscard]] double error(Index i) const {
    return static_cast<double>(step_.output()[i]) - step_.targets()[i];
  }

  /// From the logits, so that a probability too small to represent still has its true loss.
  [[nodiscard]] double cross_entropy() const {
    double largest = logits_[at(0)];
    for (Index c = 1; c < extent_.channels; ++c)
      largest = std::max<double>(largest, logits_[at(c)]);
    double sum = 0;
    for (Index c = 0; c < extent_.channels; ++c) sum += std::exp(logits_[at(c)] - largest);
    double loss = 0;
    for (Index c = 0; c < extent_.channels; ++c) {
      loss += step_.targets()[at(c)] * (largest - logits_[at(c)] + std::log(sum));
    }
    return loss;
  }

  [[nodiscard]] double term(Index i) const {
    if (spec_.kind != Loss::binary_cross_entropy) {
      return error_term(spec_, error(i)) / static_cast<double>(extent_.channels);
    }
    const double logit = logits_[i];
    return std::max(logit, 0.0) - logit * step_.targets()[i] +
           std::log1p(std::exp(-std::abs(logit)));
  }

  [[nodiscard]] double term_slope(Index i, double probability) const {
    if (spec_.kind == Loss::binary_cross_entropy) return probability - step_.targets()[i];
    return error_slope(spec_, error(i)) / static_cast<double>(extent_.channels);
  }

  const LossSpec& spec_;
  Extent extent_;
  Operands<T> step_;
  const T* logits_;
  Index first_;
  double weight_;
};

}  // namespace

template <class T>
void loss_forward(const HelperRequest& request, Operands<T> step, const T* logits) {
  const Index pixels = pixels_of(request.layer->output_shape);
  for (Index n = 0; n < request.batch; ++n) {
    double sum = 0;
    for (Index p = 0; p < pixels; ++p) sum += Position(request, step, logits, n, p).weighted_loss();
    step.losses()[n] = static_cast<T>(sum);
  }
}

template <class T>
void loss_backward(const HelperRequest& request, Operands<T> step, const T* logits, T* gradient) {
  const Layer& layer = *request.layer;
  const Extent extent(request.batch, layer.output_shape);
  const auto for_positions = [&](void (Position<T>::*action)(T*) const) {
    for (Index n = 0; n < extent.batch; ++n) {
      for (Index p = 0; p < extent.pixels; ++p) {
        (Position(request, step, logits, n, p).*action)(gradient);
      }
    }
  };
  const Loss loss = layer.loss.value().kind.value();
  std::copy_n(logits, extent.size(), gradient);
  activate(default_activation(loss), extent, gradient);
  for_positions(&Position<T>::backward);
  if (measures_error(loss)) {
    const T* kept = slope_needs_input(layer.activation) ? logits : step.output();
    activate_backward(layer.activation, extent, kept, gradient);
  }
  for_positions(&Position<T>::clear_if_weightless);
}

template void loss_forward(const HelperRequest&, Operands<float>, const float*);
template void loss_forward(const HelperRequest&, Operands<double>, const double*);
template void loss_backward(const HelperRequest&, Operands<float>, const float*, float*);
template void loss_backward(const HelperRequest&, Operands<double>, const double*, double*);

}  // namespace lamina::reference
