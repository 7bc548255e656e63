#pragma once

#include <optional>

#include <lamina/validation.hpp>

namespace lamina::validation {

/// What rounding allows in one type. docs/validation.md derives the figures.
struct Tolerance {
  /// The default limit of a tensor's error.
  double limit;
  /// A result that cancels to nearly nothing keeps the rounding of the terms that it came from. So
  /// no tensor is measured against less than this share of those.
  double floor_share;
  /// Below this share of them, a tensor is truly zero and holds only rounding.
  double zero_share;
  /// Past these, correct helpers disagree: squares overflow, and a softmax cannot resolve its
  /// logits.
  double largest_value;
  double largest_score;
  /// Helpers may flush denormals, so no tensor is measured against less than this.
  double least_scale;
};

[[nodiscard]] constexpr Tolerance tolerance_of(DType dtype) {
  if (dtype == DType::float64) return {1e-9, 1e-4, 1e-10, 1e150, 1e150, 1e-280};
  return {2e-4, 1e-2, 1e-5, 1e15, 100, 1e-25};
}

/// Whether a helper in half precision rounds the very values that the reference does. If so, it is
/// held to float32's limit. In full precision they always count as the same.
enum class Roundings { same, may_differ };

/// The largest distance between neighbours in a half type, relative to their size.
[[nodiscard]] constexpr double epsilon_of(Precision half) {
  return half == Precision::bfloat16 ? 0x1p-7 : 0x1p-10;
}

/// The default limit where the roundings may differ.
[[nodiscard]] constexpr double limit_of(Precision half) {
  return half == Precision::bfloat16 ? 1.6e-2 : 2e-3;
}

/// A tensor of the reference, and the magnitude that differences from it are measured against.
struct Expected {
  Tensor values{};
  double scale = 0;
};

/// A tensor as float64 computes it, and the largest distance that rounding puts between the
/// reference and float64.
struct Exact {
  Tensor values{};
  double rounding = 0;
};

/// The worst value of a tensor.
struct Difference {
  /// NaN if a value is.
  double error = 0;
  Index position = 0;
};

/// The larger, or NaN if either is.
[[nodiscard]] double worse(double left, double right);

/// NaN if a value is.
[[nodiscard]] double largest_magnitude(TensorView tensor, int threads = 1);

/// Whether under one in a hundred values differs from zero, among the share that is not padding.
[[nodiscard]] bool is_nearly_all_zero(TensorView tensor, double real_share = 1);

/// The tensors have as many values, and either floating type.
[[nodiscard]] Difference compare(TensorView actual, TensorView expected, double scale,
                                 const std::optional<ElementwiseLimits>& elementwise, int threads);

}  // namespace lamina::validation
