#pragma once

#include <optional>
#include <string_view>

#include <lamina/shape.hpp>

namespace lamina {

/// Turns the network's input of [T] ids into [n_out, T], by rows of a weight of [vocabulary,
/// n_out].
struct Embedding {
  static constexpr std::string_view type = "embedding";

  Index vocabulary = 0;
  Index n_out = 0;
  /// Of the first weights, which are normal. If unset, it is 1 / sqrt(n_out).
  std::optional<double> deviation{};
  /// Whether the updater passes over each row whose gradient is zero, so that the row keeps its
  /// values and its momentum, and does not decay.
  bool lazy = false;
  std::optional<double> l1{};
  std::optional<double> l2{};
  std::optional<double> weight_decay{};
};

}  // namespace lamina
