#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Normalises each example over a group of channels and all their positions, and then scales and
/// shifts each channel.
struct GroupNorm {
  static constexpr std::string_view type = "group_norm";

  Index groups = 0;
  double eps = 1e-5;
  Activation activation = Activation::identity;
};

}  // namespace lamina
