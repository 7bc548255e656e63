#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Gated recurrent units, with PyTorch's equations and tensors. The gates are reset, update and
/// new. Unset values come from the network's defaults.
struct GRU {
  static constexpr std::string_view type = "gru";

  /// For each direction.
  Index n_out = 0;
  bool bidirectional = false;
  Keep keep = Keep::sequence;
  std::optional<WeightInit> weight_init{};
  std::optional<double> bias_init{};
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
};

}  // namespace lamina
