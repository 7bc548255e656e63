#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Cross-correlation along a sequence, with a weight of [n_out, channels / groups, kernel]. A
/// kernel of 1 is a dense layer at each step. Unset values come from the network's defaults.
struct Conv1D {
  static constexpr std::string_view type = "conv1d";

  Index n_out = 0;
  Index kernel = 0;
  Index stride = 1;
  Padding1D padding = 0;
  Index dilation = 1;
  /// Cuts the channels on both sides into this many equal runs. Each reads only its own.
  Index groups = 1;
  bool bias = true;
  std::optional<Activation> activation{};
  std::optional<WeightInit> weight_init{};
  std::optional<double> bias_init{};
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
};

}  // namespace lamina
