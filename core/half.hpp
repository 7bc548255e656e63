#pragma once

// Rounding to the half types in plain code: to nearest, with ties to even. A value past the type's
// range becomes infinity, NaN stays NaN, and float16 keeps its subnormals.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include <lamina/precision.hpp>
#include <lamina/shape.hpp>

namespace lamina {

constexpr float largest_float16 = 65504;
constexpr float least_normal_float16 = 0x1p-14F;

std::span<const std::string_view> names_of(Precision precision);

/// What to add to a message about results that are not finite. It is empty but for float16.
[[nodiscard]] std::string overflow_hint(Precision precision);

/// Rounds away the last `dropped` bits of the fraction. A carry rightly moves on to the exponent.
[[nodiscard]] inline float without_last_bits(float value, unsigned dropped) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t carry = (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U);
  return std::isnan(value) ? value : std::bit_cast<float>((bits + carry) >> dropped << dropped);
}

[[nodiscard]] inline float rounded_to_float16(float value) {
  const float size = std::abs(value);
  // From 0.5 to 1, float32's values are as far apart as float16's subnormals.
  const float near =
      size < least_normal_float16 ? (size + 0.5F) - 0.5F : without_last_bits(size, 13);
  return std::copysign(near > largest_float16 ? std::numeric_limits<float>::infinity() : near,
                       value);
}

/// A double goes through float first, so that it gives what a float32 network would.
template <class T>
[[nodiscard]] T rounded(T value, Precision precision) {
  switch (precision) {
    case Precision::bfloat16: return without_last_bits(static_cast<float>(value), 16);
    case Precision::float16: return rounded_to_float16(static_cast<float>(value));
    case Precision::full: break;
  }
  return value;
}

/// `from` and `to` may be the same.
template <class T>
void round_values(const T* from, Index count, Precision precision, T* to);

/// The rounded value as that half type stores it.
[[nodiscard]] std::uint16_t half_bits(float value, Precision precision);

}  // namespace lamina
