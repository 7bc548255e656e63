#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Scaled dot-product self-attention, with its projections. Unset values come from the network's
/// defaults.
struct Attention {
  static constexpr std::string_view type = "attention";

  /// It must divide the channels.
  Index heads = 0;
  /// Whether a step attends only to itself and to earlier ones.
  bool causal = false;
  std::optional<WeightInit> weight_init{};
  std::optional<double> bias_init{};
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
};

}  // namespace lamina
