#pragma once

// The constants of Muon (Jordan and others, 2024), with the scaling of Liu and others (2025).

#include <algorithm>
#include <cmath>

#include "optim/update_kernel.hpp"

namespace lamina::muon {

/// A round turns X into (a + b * G + c * G * G) * X, where G = X * X^T. That multiplies a small
/// singular value by a, and keeps the others between about 0.7 and 1.2.
constexpr double a = 3.4445;
constexpr double b = -4.775;
constexpr double c = 2.0315;

/// The momentum is divided by its Euclidean norm first, or by this if that is less.
constexpr double least_norm = 1e-7;

/// The state that holds the momentum.
constexpr std::size_t momentum_slot = 1;

[[nodiscard]] inline Index columns_of(const Segment& matrix) {
  return matrix.range.size() / matrix.rows;
}

/// Gives the values of an orthogonal matrix a root mean square of 0.2, as is usual for Adam's
/// steps.
[[nodiscard]] inline double step_size(const Segment& matrix) {
  return 0.2 * std::sqrt(static_cast<double>(std::max(matrix.rows, columns_of(matrix))));
}

}  // namespace lamina::muon
