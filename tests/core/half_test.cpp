#include "core/half.hpp"

#include <cstring>

#include <catch2/catch.hpp>

#include "core/element_format.hpp"

namespace lamina::test {
namespace {

/// Through the file reader's decoder, which shares nothing with the rounding.
float value_of(std::uint16_t bits, Precision type) {
  using Kind = ElementFormat::Kind;
  const ElementFormat format{type == Precision::bfloat16 ? Kind::bfloat : Kind::floating, 2};
  return read_tensor({1}, format,
                     [&](std::span<std::byte> bytes) { std::memcpy(bytes.data(), &bits, 2); })
      .values<float>()[0];
}

TEST_CASE("every half value rounds to itself, and all between two to the nearer or the even one") {
  const Precision type = GENERATE(Precision::bfloat16, Precision::float16);
  const std::uint16_t infinity = type == Precision::bfloat16 ? 0x7f80 : 0x7c00;
  Index wrong = 0;
  const auto expect = [&](float value, std::uint16_t bits) {
    const bool is_right = half_bits(value, type) == bits &&
                          half_bits(-value, type) == (bits | 0x8000U) &&
                          rounded(-value, type) == -value_of(bits, type);
    if (!is_right) ++wrong;
  };
  float gap = 0;
  for (std::uint16_t bits = 0; bits < infinity; ++bits) {
    const float low = value_of(bits, type);
    if (bits + 1 < infinity) gap = value_of(bits + 1, type) - low;
    const float middle = low + gap / 2;
    expect(low, bits);
    expect(std::nextafter(middle, 0.0F), bits);
    expect(middle, bits + bits % 2);
    expect(std::nextafter(middle, HUGE_VALF), bits + 1);
  }
  expect(HUGE_VALF, infinity);
  expect(std::numeric_limits<float>::max(), infinity);
  CHECK(wrong == 0);
}

TEST_CASE("NaN stays NaN in a half type, whichever of its bits are set") {
  const Precision type = GENERATE(Precision::bfloat16, Precision::float16);
  const auto nan = std::bit_cast<float>(GENERATE(0x7f800001U, 0x7fffffffU, 0xffc00000U));
  CHECK(std::isnan(rounded(nan, type)));
  CHECK(std::isnan(value_of(half_bits(nan, type), type)));
}

}  // namespace
}  // namespace lamina::test
