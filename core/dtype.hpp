#pragma once

#include <cstddef>
#include <cstdint>

#include <lamina/tensor.hpp>

namespace lamina {

// No switch on a DType has a default, so that a new type fails to compile wherever it is not
// handled.

[[noreturn]] void fail_as_unknown(DType dtype);
[[noreturn]] void fail_as_not_floating(DType dtype);

[[nodiscard]] constexpr bool is_floating(DType dtype) {
  switch (dtype) {
    case DType::float32:
    case DType::float64: return true;
    case DType::int64:
    case DType::uint8: break;
  }
  return false;
}

[[nodiscard]] inline std::size_t bytes_of(Index elements, DType dtype) {
  return static_cast<std::size_t>(elements) * size_of(dtype);
}

/// Calls `function.operator()<T>()` with T = float or double. Throws InputError for other types.
template <class Function>
decltype(auto) with_float_type(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::float32: return function.template operator()<float>();
    case DType::float64: return function.template operator()<double>();
    case DType::int64:
    case DType::uint8: break;
  }
  fail_as_not_floating(dtype);
}

/// Calls `function.operator()<T>()` with the C++ type of any DType.
template <class Function>
decltype(auto) with_type(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::float32: return function.template operator()<float>();
    case DType::float64: return function.template operator()<double>();
    case DType::int64: return function.template operator()<std::int64_t>();
    case DType::uint8: return function.template operator()<std::uint8_t>();
  }
  fail_as_unknown(dtype);
}

/// Writes source / divisor into `destination`, whose type is float32 or float64.
void cast_values(TensorView source, DType dtype, void* destination, double divisor = 1);

[[nodiscard]] bool all_finite(TensorView tensor);

}  // namespace lamina
