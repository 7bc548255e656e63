#pragma once

// What the `output` and `loss` layers share.

#include "layers/contract/layer.hpp"

namespace lamina {

std::span<const std::string_view> names_of(Loss loss);

/// `class_weights`, which is two members of the settings.
struct ClassWeights {
  std::vector<double>& values;
  bool& is_balanced;
};
void transfer(const Field& field, ClassWeights& weights);

template <class Settings>
void loss_fields(Object& object, Settings& settings) {
  object.optional("loss", settings.loss);
  object.optional_if("delta", settings.loss == Loss::huber || settings.delta != 1, settings.delta,
                     positive);
  object.optional("label_smoothing", settings.label_smoothing, zero_to_below_one);
  ClassWeights weights{settings.class_weights, settings.balances_classes};
  object.optional_if("class_weights", !weights.values.empty() || weights.is_balanced, weights);
}

template <class Settings>
[[nodiscard]] LossSpec loss_spec_of(const Settings& settings) {
  return {.kind = settings.loss,
          .delta = settings.delta,
          .label_smoothing = settings.label_smoothing,
          .class_weights = settings.class_weights,
          .balances_classes = settings.balances_classes};
}

/// What an activation that is left out stands for.
[[nodiscard]] Activation default_activation(Loss loss);

/// Throws InputError unless the loss of a resolved layer suits its activation and its shape.
void check_loss(const Layer& layer);

}  // namespace lamina
