#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <lamina/layer_config.hpp>
#include <lamina/layers/loss.hpp>

namespace lamina {

/// The last layer: a dense layer and its loss. Unset values come from the network's defaults.
struct Output {
  static constexpr std::string_view type = "output";

  Index n_out = 0;
  bool bias = true;
  /// As for LossLayer, with `softmax` standing for the loss's own default. `mse` alone keeps the
  /// softmax, so give it `identity` to predict numbers.
  Activation activation = Activation::softmax;
  Loss loss = Loss::negative_log_likelihood;
  /// The share of each target that goes to even odds. It is for the two cross-entropies.
  double label_smoothing = 0;
  /// A factor for each output's term of the loss. Empty means ones.
  std::vector<double> class_weights{};
  std::optional<WeightInit> weight_init{};
  std::optional<double> bias_init{};
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
  /// For `huber`.
  double delta = 1;
  /// Makes `softmax` mean itself with any loss, as `"activation": "softmax"` does in JSON.
  bool softmax_is_explicit = false;
  /// `"class_weights": "balanced"` in JSON: `lamina::train` sets them from its config's training
  /// data, to examples / (classes * the class's examples).
  bool balances_classes = false;
};

}  // namespace lamina
