#pragma once

// The product on AMX. It is written over `Tiles`, which is the instructions or their emulation.

#include <array>
#include <cstdint>

#include "cpu_helpers/bfloat16/unit.hpp"

namespace lamina::cpu {

/// The operand of LDTILECFG.
struct alignas(64) TileConfig {
  std::uint8_t palette = 0;
  std::uint8_t start_row = 0;
  std::array<std::uint8_t, 14> reserved{};
  std::array<std::uint16_t, 16> row_bytes{};
  std::array<std::uint8_t, 16> rows{};
};
static_assert(sizeof(TileConfig) == 64);

/// It keeps 2 x 2 tiles of sums, so that each tile that it loads is multiplied twice. The other
/// four of the eight registers hold two tiles of a and two of b.
template <class Tiles>
class TileKernel {
 public:
  /// The tiles are released afterwards, or the system would save 8 KiB more at each switch of
  /// threads, and an idle core could not enter its deepest sleep.
  static void multiply(const PairProduct& product) {
    static constexpr TileConfig config = whole_tiles();
    Tiles::configure(config);
    for_cached_blocks(product, [](const PairProduct& block) {
      block.columns > tile_side ? multiply_block<true>(block) : multiply_block<false>(block);
    });
    Tiles::release();
  }

 private:
  enum : int { upper_left, upper_right, lower_left, lower_right, upper, lower, left, right, count };

  static constexpr TileConfig whole_tiles() {
    TileConfig config{.palette = 1};
    for (int tile = 0; tile < count; ++tile) {
      config.row_bytes[tile] = tile_side * sizeof(Pair);
      config.rows[tile] = tile_side;
    }
    return config;
  }

  /// The block is a copy, which stays in registers though each instruction may touch any memory.
  template <bool IsWide>
  [[gnu::noinline]] static void multiply_block(const PairProduct block) {
    NextBlock next(block, ceil_div(block.rows, 2 * tile_side));
    Index row = 0;
    for (; block.rows - row > tile_side; row += 2 * tile_side) {
      multiply_rows<true, IsWide>(block, row, next);
    }
    if (row < block.rows) multiply_rows<false, IsWide>(block, row, next);
  }

  template <bool IsTall, bool IsWide>
  [[gnu::always_inline]] static void multiply_rows(const PairProduct& p, Index row,
                                                   NextBlock& next) {
    const Index a_bytes = p.a_stride * Index{sizeof(Pair)};
    const Index b_bytes = p.b_stride * Index{sizeof(Pair)};
    const Index c_bytes = p.c_stride * Index{sizeof(float)};
    float* const c = p.c + row * p.c_stride;
    const Index below = tile_side * p.c_stride;
    start<upper_left>(p.accumulate, c, c_bytes);
    if constexpr (IsWide) start<upper_right>(p.accumulate, c + tile_side, c_bytes);
    if constexpr (IsTall) start<lower_left>(p.accumulate, c + below, c_bytes);
    if constexpr (IsTall && IsWide)
      start<lower_right>(p.accumulate, c + below + tile_side, c_bytes);

    // Tiles are not renamed, so a load waits for the products that read its register. In this order
    // each has other products to hide behind. The rows of a are streamed, so as not to evict b.
    const Pair* const a = p.a + row * p.a_stride;
    const Pair* b = p.b;
    for (const Index step : p.a_steps) {
      Tiles::template stream<upper>(a + step, a_bytes);
      Tiles::template load<left>(b, b_bytes);
      Tiles::template multiply<upper_left, upper, left>();
      if constexpr (IsWide) {
        Tiles::template load<right>(b + tile_side, b_bytes);
        Tiles::template multiply<upper_right, upper, right>();
      }
      if constexpr (IsTall) {
        Tiles::template stream<lower>(a + tile_side * p.a_stride + step, a_bytes);
        Tiles::template multiply<lower_left, lower, left>();
        if constexpr (IsWide) Tiles::template multiply<lower_right, lower, right>();
      }
      b += tile_side * p.b_stride;
      next.fetch_some();
    }

    Tiles::template store<upper_left>(c, c_bytes);
    if constexpr (IsWide) Tiles::template store<upper_right>(c + tile_side, c_bytes);
    if constexpr (IsTall) Tiles::template store<lower_left>(c + below, c_bytes);
    if constexpr (IsTall && IsWide)
      Tiles::template store<lower_right>(c + below + tile_side, c_bytes);
  }

  template <int Tile>
  [[gnu::always_inline]] static void start(bool accumulate, const float* c, Index stride_bytes) {
    accumulate ? Tiles::template load<Tile>(c, stride_bytes) : Tiles::template zero<Tile>();
  }
};

}  // namespace lamina::cpu
