#include "layers/losses/settings.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "core/limits.hpp"

namespace lamina {
namespace {

void check_activation(Loss loss, Activation activation) {
  const Activation natural = default_activation(loss);
  if (measures_error(loss) || activation == natural || activation == Activation::identity) return;
  throw InputError(
      fmt::format("the loss {} takes the activation {}, or identity for logits, but not {}; set "
                  "\"activation\"",
                  name_of(loss), name_of(natural), name_of(activation)));
}

}  // namespace

std::span<const std::string_view> names_of(Loss /*loss*/) {
  static constexpr std::string_view names[] = {"negative_log_likelihood", "binary_cross_entropy",
                                               "mse", "mae", "huber"};
  return names;
}

void transfer(const Field& field, ClassWeights& weights) {
  const auto numbers = [&](const Field& list) { transfer(list, weights.values, non_negative); };
  const auto balanced = [&](const Field& word) {
    static constexpr std::string_view names[] = {"balanced"};
    std::size_t index = 0;
    word.transfer_choice(index, names);
    weights.is_balanced = true;
  };
  if (field.writing() && weights.is_balanced && !weights.values.empty()) {
    throw InputError("class_weights has values, and balances_classes is set; give only one");
  }
  transfer_either(field, field.reading() ? !field.is_string() : !weights.is_balanced, numbers,
                  balanced);
}

Activation default_activation(Loss loss) {
  switch (loss) {
    case Loss::negative_log_likelihood: return Activation::softmax;
    case Loss::binary_cross_entropy: return Activation::sigmoid;
    case Loss::mse:
    case Loss::mae:
    case Loss::huber: break;
  }
  return Activation::identity;
}

void check_loss(const Layer& layer) {
  const LossSpec& spec = layer.loss.value();
  const Loss loss = spec.kind.value();
  check_activation(loss, layer.activation);
  if (measures_error(loss) && spec.label_smoothing != 0) {
    throw InputError(fmt::format(
        "label_smoothing is for the cross-entropies, and not for {}; remove it", name_of(loss)));
  }
  if (loss != Loss::huber && spec.delta != 1) {
    throw InputError(fmt::format("delta is for huber, and not for {}; remove it", name_of(loss)));
  }
  // With another loss, a weight scales an output's term for the examples of every class alike.
  if (spec.balances_classes && loss != Loss::negative_log_likelihood) {
    throw InputError(fmt::format(
        "class_weights cannot be \"balanced\" with {}, where they weigh outputs and not classes; "
        "give each class an output, with the loss negative_log_likelihood, or remove them{}",
        name_of(loss), measures_error(loss) ? "" : " and set training.threshold_by"));
  }
  const Index channels = layer.output_shape[0];
  const std::string_view source = layer.parameters.empty() ? "its input's channel count" : "n_out";
  if (channels > limits::outputs) {
    throw InputError(fmt::format("{} is past the limit of {} outputs", source, limits::outputs));
  }
  const Index weights = std::ssize(spec.class_weights);
  if (weights != 0 && weights != channels) {
    throw InputError(fmt::format("class_weights has {} values, but {} is {}; give one for each",
                                 weights, source, channels));
  }
}

}  // namespace lamina
