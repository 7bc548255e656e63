#pragma once

// What every attention helper must agree on.
//
// In half precision the operands of all products are rounded: the input and the weights; the
// queries, keys and values, with their biases; the probabilities; the heads' results; and going
// back, the gradients of each of those sums. The scores are scaled after their product.

#include <cmath>
#include <string_view>

#include <lamina/layers/attention.hpp>
#include "layers/contract/layer.hpp"

namespace lamina::attention {

/// The names of the layer's parameters.
constexpr std::string_view in_weight = "in_weight";
constexpr std::string_view in_bias = "in_bias";
constexpr std::string_view out_weight = "out_weight";
constexpr std::string_view out_bias = "out_bias";

struct Heads {
  explicit Heads(const Layer& layer)
      : channels(layer.output_shape[0]),
        steps(layer.output_shape[1]),
        count(layer.settings<Attention>().heads),
        size(channels / count),
        is_causal(layer.settings<Attention>().causal) {}

  [[nodiscard]] double score_scale() const { return 1 / std::sqrt(size); }

  Index channels;
  Index steps;
  Index count;
  Index size;  ///< the channels of one head
  bool is_causal;
};

}  // namespace lamina::attention
