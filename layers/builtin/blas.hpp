#pragma once

// The reference's matrix products, on OpenBLAS. The library maps 128 MiB for each CPU as it loads,
// and tries for ever if it cannot. So it is loaded by the first product, once there is known to be
// room, and a program that never runs the reference never pays for it.

#include <string>

#include <lamina/shape.hpp>

namespace lamina::reference {

/// A row-major matrix as an operand of `matmul`, perhaps to be read transposed.
template <class T>
struct Matrix {
  const T* values;
  Index rows;
  Index columns;
  bool is_transposed = false;

  [[nodiscard]] Matrix transposed() const { return {values, rows, columns, !is_transposed}; }
};

enum class Write { overwrite, add };

/// result = a * b, or result += a * b. Throws if OpenBLAS is missing, or has no room.
template <class T>
void matmul(const Matrix<T>& a, const Matrix<T>& b, T* result, Write write, int threads);

/// Names OpenBLAS and, once it has been loaded, its version and the processor that it is tuned for.
[[nodiscard]] std::string blas_description();

}  // namespace lamina::reference
