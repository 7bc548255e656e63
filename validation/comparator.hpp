#pragma once

#include <optional>

#include <lamina/validation.hpp>

namespace lamina::validation {

/// What rounding allows in one precision. docs/validation.md derives the figures.
struct Precision {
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

[[nodiscard]] constexpr Precision precision_of(DType dtype) {
  if (dtype == DType::float64) return {1e-9, 1e-4, 1e-10, 1e150, 1e150, 1e-280};
  return {2e-4, 1e-2, 1e-5, 1e15, 100, 1e-25};
}

/// A tensor of the reference, and the magnitude that differences from it are measured against.
struct Expected {
  Tensor values{};
  double scale = 0;
};

/// A tensor as float64 computes it, and the largest distance that rounding puts between the float32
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
[[nodiscard]] double largest_magnitude(TensorView tensor);

/// Whether under one in a hundred values differs from zero.
[[nodiscard]] bool is_nearly_all_zero(TensorView tensor);

/// The tensors have as many values, and either floating type.
[[nodiscard]] Difference compare(TensorView actual, TensorView expected, double scale,
                                 const std::optional<ElementwiseLimits>& elementwise, int threads);

}  // namespace lamina::validation
