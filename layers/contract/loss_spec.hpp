#pragma once

#include <optional>
#include <vector>

#include <lamina/layers/loss.hpp>

namespace lamina {

/// The loss of a layer that ends a network. It is taken over the channels at each position.
struct LossSpec {
  /// Empty for a user's own loss.
  std::optional<Loss> kind{};
  double delta = 1;
  double label_smoothing = 0;
  std::vector<double> class_weights{};
  /// Whether a class id may be -1.
  bool allows_unlabelled = false;
  /// Whether the class weights are still to be counted. Until then they are ones.
  bool balances_classes = false;
};

/// Whether a loss compares the activated outputs with numbers. The cross-entropies start from the
/// logits instead.
[[nodiscard]] constexpr bool measures_error(Loss loss) {
  switch (loss) {
    case Loss::mse:
    case Loss::mae:
    case Loss::huber: return true;
    case Loss::negative_log_likelihood:
    case Loss::binary_cross_entropy: break;
  }
  return false;
}

}  // namespace lamina
