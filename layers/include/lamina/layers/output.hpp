#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

enum class Loss { negative_log_likelihood };

/// The last layer: a dense layer and its loss. Unset values come from the network's defaults.
struct Output {
  static constexpr std::string_view type = "output";

  Index n_out = 0;
  bool bias = true;
  /// `softmax`, or `identity` for the same loss with the logits as the output.
  Activation activation = Activation::softmax;
  Loss loss = Loss::negative_log_likelihood;
  std::optional<WeightInit> weight_init{};
  std::optional<double> bias_init{};
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
};

}  // namespace lamina
