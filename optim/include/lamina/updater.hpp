#pragma once

// Every updater can clip the gradient g first. `clip_norm` scales all gradients together, so that
// their Euclidean norm is at most that. `clip_value` then limits each value's magnitude.

#include <optional>
#include <string_view>
#include <variant>

#include <lamina/schedule.hpp>

namespace lamina {

/// v = momentum * v - rate * g, then w += momentum * v - rate * g.
struct Nesterovs {
  static constexpr std::string_view type = "nesterovs";

  LearningRate learning_rate = 0.01;
  double momentum = 0.9;
  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};
};

/// w -= rate * g.
struct Sgd {
  static constexpr std::string_view type = "sgd";

  LearningRate learning_rate = 0.01;
  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};
};

/// w -= rate * m / (sqrt(v) + eps), where m and v are the running means of g and g^2, corrected for
/// their start at zero. With a layer's `weight_decay`, it is AdamW.
struct Adam {
  static constexpr std::string_view type = "adam";

  LearningRate learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};
};

/// v = decay * v + (1 - decay) * g^2, then w -= rate * g / (sqrt(v) + eps).
struct RmsProp {
  static constexpr std::string_view type = "rmsprop";

  LearningRate learning_rate = 0.001;
  double decay = 0.99;
  double eps = 1e-8;
  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};
};

/// The weights of hidden convolutions, dense, recurrent and attention layers follow their Nesterov
/// momentum, once `steps` rounds of Newton and Schulz have made that matrix nearly orthogonal. It
/// is scaled to the size of Adam's steps. All other parameters follow Adam, at the same rate.
struct Muon {
  static constexpr std::string_view type = "muon";

  LearningRate learning_rate = 0.001;
  double momentum = 0.95;
  Index steps = 5;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};

  /// The updater of those other parameters. It is implicit so that a visitor of the four updaters
  /// above still compiles.
  // NOLINTNEXTLINE(google-explicit-constructor)
  operator Adam() const { return {learning_rate, beta1, beta2, eps, clip_norm, clip_value}; }
};

using Updater = std::variant<Nesterovs, Sgd, Adam, RmsProp, Muon>;

}  // namespace lamina
