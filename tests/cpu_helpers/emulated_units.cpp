#include "tests/cpu_helpers/emulated_units.hpp"

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>

#define LAMINA_VECTORS_TARGET
#include "cpu_helpers/bfloat16/tile_kernel.hpp"
#include "cpu_helpers/bfloat16/vector_kernel.hpp"

namespace lamina::test {
namespace {

std::atomic<int> faults = 0;

/// A kernel runs in a task, which must not throw, so faults are counted.
bool holds(bool condition) {
  if (!condition) ++faults;
  return condition;
}

using Dwords = std::array<std::uint32_t, 16>;

/// The instructions treat denormals as zero, going in and coming out, whatever MXCSR says.
float flushed(std::uint32_t bits) {
  return std::bit_cast<float>((bits & 0x7F800000U) == 0 ? bits & 0x80000000U : bits);
}

std::uint32_t flushed_bits(float value) {
  return std::bit_cast<std::uint32_t>(flushed(std::bit_cast<std::uint32_t>(value)));
}

std::uint32_t even(std::uint32_t pair) { return pair << 16U; }
std::uint32_t odd(std::uint32_t pair) { return pair & 0xFFFF0000U; }

/// The product of two bfloat16 values is exact in double, as it is in a fused multiply-add.
std::uint32_t multiply_add(std::uint32_t a, std::uint32_t b, std::uint32_t sum) {
  return flushed_bits(static_cast<float>(double{flushed(a)} * flushed(b) + flushed(sum)));
}

std::uint32_t add(std::uint32_t a, std::uint32_t b) {
  return flushed_bits(flushed(a) + flushed(b));
}

struct EmulatedVectors {
  using Vector = Dwords;

  static Vector zero() { return {}; }
  static Vector load(const float* from) {
    Vector vector;
    std::memcpy(vector.data(), from, sizeof(vector));
    return vector;
  }
  static Vector broadcast(const cpu::Pair* from) {
    Vector vector;
    vector.fill(std::bit_cast<std::uint32_t>(*from));
    return vector;
  }
  static void store(const Vector& sums, float* to) { std::memcpy(to, sums.data(), sizeof(sums)); }
  /// VDPBF16PS adds the odd product first.
  [[gnu::noinline]] static Vector multiply(Vector sums, const Vector& a, const Vector& b) {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i] = multiply_add(even(a[i]), even(b[i]), multiply_add(odd(a[i]), odd(b[i]), sums[i]));
    }
    return sums;
  }
};

struct EmulatedTile {
  int rows = 0;
  int row_bytes = 0;
  std::array<Dwords, 16> data{};

  [[nodiscard]] int dwords() const { return row_bytes / 4; }
  [[nodiscard]] bool is_valid() const { return rows > 0 && row_bytes % 4 == 0; }

  void load(const void* from, Index stride) {
    if (!holds(is_valid())) return;
    data = {};
    for (int r = 0; r < rows; ++r) {
      std::memcpy(data[r].data(), static_cast<const char*>(from) + r * stride, row_bytes);
    }
  }

  void store(void* to, Index stride) const {
    if (!holds(is_valid())) return;
    for (int r = 0; r < rows; ++r) {
      std::memcpy(static_cast<char*>(to) + r * stride, data[r].data(), row_bytes);
    }
  }

  /// TDPBF16PS sums the even and the odd products apart, and then adds both to the tile.
  void add_product(const EmulatedTile& a, const EmulatedTile& b) {
    const bool fits = rows == a.rows && a.dwords() == b.rows && row_bytes == b.row_bytes;
    if (!holds(is_valid() && a.is_valid() && b.is_valid() && fits)) return;
    for (int m = 0; m < rows; ++m) {
      Dwords evens{};
      Dwords odds{};
      for (int k = 0; k < a.dwords(); ++k) {
        for (int n = 0; n < dwords(); ++n) {
          evens[n] = multiply_add(even(a.data[m][k]), even(b.data[k][n]), evens[n]);
          odds[n] = multiply_add(odd(a.data[m][k]), odd(b.data[k][n]), odds[n]);
        }
      }
      for (int n = 0; n < dwords(); ++n) data[m][n] = add(data[m][n], add(evens[n], odds[n]));
    }
  }
};

/// Each thread has its own registers. Until it configures them they have no rows, and using one
/// faults.
thread_local std::array<EmulatedTile, 8> tiles;

struct EmulatedTiles {
  /// It reads the bytes at the manual's offsets, so that it checks the struct's layout too.
  static void configure(const cpu::TileConfig& config) {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, 64>>(config);
    holds(bytes[0] == 1);
    for (std::size_t i = 1; i < 16; ++i) holds(bytes[i] == 0);
    for (std::size_t i = 0; i < 16; ++i) {
      const int row_bytes = bytes[16 + 2 * i] + 256 * bytes[17 + 2 * i];
      const int rows = bytes[48 + i];
      if (i >= tiles.size()) {
        holds(rows == 0 && row_bytes == 0);
      } else if (holds(rows <= 16 && row_bytes <= 64 && (rows == 0) == (row_bytes == 0))) {
        tiles[i] = {rows, row_bytes};
      }
    }
  }
  static void release() { tiles = {}; }

  template <int Tile>
  static void zero() {
    if (holds(std::get<Tile>(tiles).rows > 0)) std::get<Tile>(tiles).data = {};
  }
  template <int Tile>
  static void load(const void* from, Index stride_bytes) {
    std::get<Tile>(tiles).load(from, stride_bytes);
  }
  template <int Tile>
  static void stream(const void* from, Index stride_bytes) {
    load<Tile>(from, stride_bytes);
  }
  template <int Tile>
  static void store(void* to, Index stride_bytes) {
    std::get<Tile>(tiles).store(to, stride_bytes);
  }
  template <int Sums, int A, int B>
  static void multiply() {
    static_assert(Sums != A && Sums != B && A != B, "the instruction would be undefined");
    std::get<Sums>(tiles).add_product(std::get<A>(tiles), std::get<B>(tiles));
  }
};

void multiply_on_tiles(const cpu::PairProduct& product) {
  cpu::TileKernel<EmulatedTiles>::multiply(product);
  holds(tiles.front().rows == 0);
}

}  // namespace

const std::array<cpu::Bfloat16Unit, 2>& emulated_units() {
  constexpr auto always = [] { return true; };
  static const std::array<cpu::Bfloat16Unit, 2> units{
      {{"emulated AMX", always, multiply_on_tiles, 0, true},
       {"emulated AVX512-BF16", always, cpu::VectorKernel<EmulatedVectors>::multiply, 0, true}}};
  return units;
}

int take_emulation_faults() { return faults.exchange(0); }

}  // namespace lamina::test
