#include "core/element_format.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "core/dtype.hpp"

namespace lamina {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read and written as they are");

using Kind = ElementFormat::Kind;

float from_float16(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1f;
  const auto fraction = static_cast<float>(bits & 0x3ff);
  float magnitude =
      std::ldexp(fraction + (exponent == 0 ? 0.0F : 1024), std::max(exponent, 1) - 25);
  if (exponent == 0x1f) {
    using Limits = std::numeric_limits<float>;
    magnitude = fraction == 0 ? Limits::infinity() : Limits::quiet_NaN();
  }
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

/// It works from the last value to the first, so that wider results overwrite only what is already
/// read.
template <class Stored, class T, class Convert>
void widen(Tensor& tensor, const Convert& convert) {
  const std::span<T> values = tensor.values<T>();
  for (std::size_t i = values.size(); i-- > 0;) {
    Stored stored;
    std::memcpy(&stored, &tensor.bytes()[i * sizeof(Stored)], sizeof(Stored));
    values[i] = convert(stored);
  }
}

template <class Signed>
void widen_integers(Kind kind, Tensor& tensor) {
  widen<Signed, std::int64_t>(tensor, [&](Signed value) {
    const auto as_unsigned = static_cast<std::make_unsigned_t<Signed>>(value);
    return kind == Kind::signed_integer ? std::int64_t{value}
                                        : static_cast<std::int64_t>(as_unsigned);
  });
}

}  // namespace

bool ElementFormat::supported() const {
  return std::has_single_bit(bytes) && bytes <= 8 && (kind != Kind::floating || bytes > 1);
}

DType ElementFormat::dtype() const {
  if (kind == Kind::bfloat) return DType::float32;
  if (kind == Kind::floating) return bytes == 8 ? DType::float64 : DType::float32;
  return kind == Kind::unsigned_integer && bytes == 1 ? DType::uint8 : DType::int64;
}

ElementFormat ElementFormat::of(DType dtype) {
  switch (dtype) {
    case DType::float32:
    case DType::float64: return {Kind::floating, size_of(dtype)};
    case DType::int64: return {Kind::signed_integer, size_of(dtype)};
    case DType::uint8: return {Kind::unsigned_integer, size_of(dtype)};
  }
  fail_as_unknown(dtype);
}

void decode_in_place(const ElementFormat& format, Tensor& tensor) {
  if (format.big_endian && format.bytes > 1) {
    for (Index i = 0; i < tensor.size(); ++i) {
      std::ranges::reverse(tensor.bytes().subspan(i * format.bytes, format.bytes));
    }
  }
  if (format.bytes == size_of(tensor.dtype())) return;
  if (format.kind == Kind::floating) {
    widen<std::uint16_t, float>(tensor, from_float16);
  } else if (format.kind == Kind::bfloat) {
    widen<std::uint16_t, float>(
        tensor, [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16U); });
  } else if (format.bytes == 1) {
    widen_integers<std::int8_t>(format.kind, tensor);
  } else if (format.bytes == 2) {
    widen_integers<std::int16_t>(format.kind, tensor);
  } else {
    widen_integers<std::int32_t>(format.kind, tensor);
  }
}

}  // namespace lamina
