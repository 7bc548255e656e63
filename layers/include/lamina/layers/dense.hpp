#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// A fully connected layer with a weight of [n_out, inputs]. Images flatten in C, H, W order. Unset
/// values come from the network's defaults.
struct Dense {
  static constexpr std::string_view type = "dense";

  Index n_out = 0;
  bool bias = true;
  std::optional<Activation> activation{};
  std::optional<WeightInit> weight_init{};
  std::optional<double> bias_init{};
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
};

}  // namespace lamina
