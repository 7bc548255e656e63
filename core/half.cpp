#include "core/half.hpp"

namespace lamina {

std::span<const std::string_view> names_of(Precision /*precision*/) {
  static constexpr std::string_view names[] = {"full", "bfloat16", "float16"};
  return names;
}

std::string overflow_hint(Precision precision) {
  if (precision != Precision::float16) return "";
  return "; float16 ends at 65504, so scale the data down or set runtime.precision to \"bfloat16\"";
}

template <class T>
void round_values(const T* from, Index count, Precision precision, T* to) {
  if (precision == Precision::full && from == to) return;
  for (Index i = 0; i < count; ++i) to[i] = rounded(from[i], precision);
}

template void round_values(const float*, Index, Precision, float*);
template void round_values(const double*, Index, Precision, double*);

std::uint16_t half_bits(float value, Precision precision) {
  const std::uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | 0x7fffU;
  const float size = std::abs(rounded(value, precision));
  const auto bits = std::bit_cast<std::uint32_t>(size);
  if (precision == Precision::bfloat16) return sign | (bits >> 16U);
  if (std::isinf(size)) return sign | 0x7c00U;
  if (size < least_normal_float16) return sign | static_cast<std::uint32_t>(size * 0x1p24F);
  constexpr std::uint32_t bias_difference = 127 - 15;
  return sign | ((bits >> 13U) - (bias_difference << 10U));
}

}  // namespace lamina
