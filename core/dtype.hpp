#pragma once

#include <cstddef>
#include <cstdint>

#include <lamina/tensor.hpp>

namespace lamina {

[[nodiscard]] constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64;
}

[[nodiscard]] inline std::size_t bytes_of(Index elements, DType dtype) {
  return static_cast<std::size_t>(elements) * size_of(dtype);
}

/// Calls `function.operator()<T>()` with T = float or double.
template <class Function>
decltype(auto) with_float_type(DType dtype, const Function& function) {
  if (dtype == DType::float64) return function.template operator()<double>();
  return function.template operator()<float>();
}

/// Calls `function.operator()<T>()` with the C++ type of any DType.
template <class Function>
decltype(auto) with_type(DType dtype, const Function& function) {
  if (dtype == DType::int64) return function.template operator()<std::int64_t>();
  if (dtype == DType::uint8) return function.template operator()<std::uint8_t>();
  return with_float_type(dtype, function);
}

/// Writes source / divisor into `destination`, whose type is float32 or float64.
void cast_values(TensorView source, DType dtype, void* destination, double divisor = 1);

[[nodiscard]] bool all_finite(TensorView tensor);

}  // namespace lamina
