#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Spreads each input over a kernel of outputs, with a weight of [channels, n_out, kernel rows,
/// kernel columns]. Unset values come from the network's defaults.
struct ConvTranspose2D {
  static constexpr std::string_view type = "conv_transpose2d";

  Index n_out = 0;
  Size2D kernel = 0;
  Size2D stride = 1;
  /// Taken off each side of the output.
  Size2D padding = 0;
  /// Added to its bottom and its right. Less than the stride.
  Size2D output_padding = 0;
  bool bias = true;
  std::optional<Activation> activation{};
  std::optional<WeightInit> weight_init{};
  std::optional<double> bias_init{};
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
};

}  // namespace lamina
