#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Local response normalisation: y = x * (k + alpha * sum of x^2 over n channels)^-beta.
struct LRN {
  static constexpr std::string_view type = "lrn";

  double k = 2;
  /// Odd.
  Index n = 5;
  /// Not divided by n.
  double alpha = 1e-4;
  double beta = 0.75;
};

}  // namespace lamina
