#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Long short-term memory, with PyTorch's equations and tensors. The gates are input, forget, cell
/// and output. Unset values come from the network's defaults.
struct LSTM {
  static constexpr std::string_view type = "lstm";

  /// For each direction.
  Index n_out = 0;
  bool bidirectional = false;
  Keep keep = Keep::sequence;
  /// Added to the forget gates' first biases, so that a new layer remembers.
  double forget_bias = 1;
  std::optional<WeightInit> weight_init{};
  std::optional<double> bias_init{};
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
};

}  // namespace lamina
