#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <lamina/tensor.hpp>

namespace lamina {

class Random;
struct ParameterSpec;

/// The names that most layers give their parameters.
constexpr std::string_view weight_name = "weight";
constexpr std::string_view bias_name = "bias";

/// Normal random numbers with the spec's mean and deviation.
[[nodiscard]] Tensor draw_normal(const ParameterSpec& spec, DType dtype, Random& random);

struct ParameterSpec {
  /// Within its layer. Helpers find it by this name.
  std::string name;
  Shape shape;
  /// Of its first values. With no deviation, they are a constant.
  double mean = 0;
  double deviation = 0;
  /// Draws those values. A type that wants another distribution gives its own function.
  std::function<Tensor(const ParameterSpec& spec, DType dtype, Random& random)> draw = draw_normal;
  double l1 = 0;
  double l2 = 0;
  double weight_decay = 0;
  /// A running statistic has no gradient. Its helper gives its next value instead.
  bool is_statistic = false;
  /// Whether the updater passes over each row whose gradient is zero.
  bool is_lazy = false;
};

}  // namespace lamina
