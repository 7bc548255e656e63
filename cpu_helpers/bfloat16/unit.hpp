#pragma once

// The instructions that multiply bfloat16 and add in float32: AMX and AVX512-BF16.

#include <algorithm>
#include <span>
#include <string_view>

#include "cpu_helpers/kernels.hpp"

namespace lamina::cpu {

/// The side of a tile: its rows, and the pairs or sums in each, which fill a cache line.
constexpr Index tile_side = 16;
/// The kernels take the columns of a product two tiles at a time.
constexpr Index pair_panel = 2 * tile_side;
/// The steps of a panel that stay in the first-level cache while all rows pass over them.
constexpr Index cached_steps = 18;

/// c = a * b. The depth comes in steps of `tile_side` pairs, which the operands fill up with zeros.
///
/// A kernel may round the rows and the columns up to whole tiles. All three matrices must have room
/// for that, but what lies there reaches no other sum.
struct PairProduct {
  /// Step s of row i starts at a[i * a_stride + a_steps[s]]. There is at least one step.
  const Pair* a;
  Index a_stride;
  std::span<const Index> a_steps;
  /// A row holds one pair of the depth for each column. Panels are `panel_step` apart.
  const Pair* b;
  Index b_stride;
  Index panel_step;
  float* c;
  Index c_stride;
  Index rows;
  Index columns;
  bool accumulate = false;
  /// A hint that b is one run of memory, which is not in the cache.
  bool b_is_far = false;
};

struct Bfloat16Unit {
  std::string_view name;
  /// Asks the system for the use of the instructions, and returns whether it was given.
  bool (*enable)();
  void (*multiply)(const PairProduct& product);
  /// The share of its tiles that a shape must fill for it to beat the float32 kernels.
  double least_fill;
  /// Whether it beats Winograd's method, whose transformed operands would not be bfloat16 values.
  bool beats_winograd;
  /// Whether it waits for `CpuOptions::amx`.
  bool is_opt_in = false;
};

/// Those that beat float32 on this processor, best first. None may run before it is enabled.
[[nodiscard]] std::span<const Bfloat16Unit> bfloat16_units();

/// Calls `multiply(block)` for products that make up `whole`. Each has one panel and at most
/// `cached_steps` steps.
template <class Multiply>
void for_cached_blocks(const PairProduct& whole, const Multiply& multiply) {
  const Blocks steps = Blocks::up_to(std::ssize(whole.a_steps), cached_steps);
  PairProduct block = whole;
  for (Index panel = 0; panel * pair_panel < whole.columns; ++panel) {
    block.c = whole.c + panel * pair_panel;
    block.columns = std::min(pair_panel, whole.columns - panel * pair_panel);
    for (Index i = 0; i < steps.count(); ++i) {
      block.a_steps = whole.a_steps.subspan(steps[i].begin, steps[i].size());
      block.b = whole.b + panel * whole.panel_step + steps[i].begin * tile_side * whole.b_stride;
      block.accumulate = whole.accumulate || i > 0;
      multiply(block);
    }
  }
}

/// Fetches the part of b that follows a block, a few lines at each step of the block's product.
class NextBlock {
 public:
  /// The block's steps will run `passes` times.
  NextBlock(const PairProduct& block, Index passes)
      : next_(block.b + std::ssize(block.a_steps) * tile_side * block.b_stride),
        lines_(block.b_is_far ? ceil_div(pair_panel, passes) : 0) {}

  [[gnu::always_inline]] void fetch_some() {
    for (Index i = 0; i < lines_; ++i, next_ += tile_side) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const Pair* next_;
  Index lines_;
};

}  // namespace lamina::cpu
