#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <lamina/layer_config.hpp>

namespace lamina {

enum class Loss {
  negative_log_likelihood,
  /// Summed over the outputs.
  binary_cross_entropy,
  /// The mean over the outputs of the squared error.
  mse,
  /// The mean over the outputs of the absolute error.
  mae,
  /// The mean over the outputs of e^2 / 2 for an error e up to `delta`, and of
  /// delta * (|e| - delta / 2) beyond it.
  huber
};

/// Ends a network, with no weights of its own: the loss over its input's channels at each position.
/// An example's loss is the mean over its labelled positions.
struct LossLayer {
  static constexpr std::string_view type = "loss";

  /// `negative_log_likelihood` takes `softmax` and `binary_cross_entropy` takes `sigmoid`, which
  /// are also their defaults. Both take `identity` for the same loss with the logits as the output.
  /// The other losses take any, and default to `identity`.
  std::optional<Activation> activation{};
  Loss loss = Loss::negative_log_likelihood;
  /// For `huber`.
  double delta = 1;
  /// The share of each target that goes to even odds. It is for the two cross-entropies.
  double label_smoothing = 0;
  /// A factor for each channel's term of the loss. Empty means ones.
  std::vector<double> class_weights{};
  /// `"class_weights": "balanced"` in JSON: `lamina::train` sets them from its config's training
  /// data, to examples / (classes * the class's examples).
  bool balances_classes = false;
};

}  // namespace lamina
