#pragma once

// The product on AVX512-BF16. It is written over `Vectors`, which is the instructions or their
// emulation. A function that inlines those must have their target, and a template cannot take that
// as a parameter, so whoever includes this file first defines LAMINA_VECTORS_TARGET.

#include "cpu_helpers/bfloat16/unit.hpp"

namespace lamina::cpu {

template <class Vectors>
class VectorKernel {
 public:
  static void multiply(const PairProduct& product) {
    for_cached_blocks(product, [](const PairProduct& block) {
      block.columns > tile_side ? multiply_block<2>(block) : multiply_block<1>(block);
    });
  }

 private:
  using Vector = typename Vectors::Vector;

  /// Sixteen sums hide the latency of the instruction, and eight rows divide a tile.
  static constexpr Index tall = 8;
  /// For what is left over, such as a prediction for one example.
  static constexpr Index flat = 2;

  template <int Width>
  static void multiply_block(const PairProduct& block) {
    NextBlock next(block, ceil_div(block.rows, tall));
    Index row = 0;
    for (; block.rows - row > flat; row += tall) multiply_rows<tall, Width>(block, row, next);
    if (row < block.rows) multiply_rows<flat, Width>(block, row, next);
  }

  // The loops over the sums are unrolled so that those stay in registers.
  template <int Height, int Width>
  LAMINA_VECTORS_TARGET static void multiply_rows(const PairProduct& p, Index row,
                                                  NextBlock& next) {
    float* const c = p.c + row * p.c_stride;
    const Index c_stride = p.c_stride;
    Vector sums[Height * Width];
#pragma GCC unroll 16
    for (int i = 0; i < Height * Width; ++i) {
      sums[i] = p.accumulate ? Vectors::load(c + i / Width * c_stride + i % Width * tile_side)
                             : Vectors::zero();
    }
    const Pair* b = p.b;
    for (const Index step : p.a_steps) {
      const Pair* a = p.a + row * p.a_stride + step;
#pragma GCC unroll 2
      for (Index k = 0; k < tile_side; ++k, b += p.b_stride) {
        const Vector across[2] = {Vectors::load(b), Vectors::load(b + (Width - 1) * tile_side)};
#pragma GCC unroll 16
        for (int i = 0; i < Height * Width; ++i) {
          sums[i] = Vectors::multiply(sums[i], Vectors::broadcast(a + i / Width * p.a_stride + k),
                                      across[i % Width]);
        }
      }
      next.fetch_some();
    }
#pragma GCC unroll 16
    for (int i = 0; i < Height * Width; ++i) {
      Vectors::store(sums[i], c + i / Width * c_stride + i % Width * tile_side);
    }
  }
};

}  // namespace lamina::cpu
