#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu_helpers/rows.hpp"

namespace lamina::cpu {

/// Memory that a task will soon copy or transform. Its products fetch that into the second-level
/// cache, one line with each step of a register tile, so that the wait for it overlaps with their
/// arithmetic.
class Upcoming {
 public:
  /// It is only a hint, so blocks past the limit are left out.
  template <class T>
  void add(const T* first, Rows rows) {
    if (rows.count <= 0 || rows.columns <= 0 || count_ == std::ssize(blocks_)) return;
    if (rows.stride == rows.columns) rows = {1, rows.count * rows.columns};
    const Block block{reinterpret_cast<std::intptr_t>(first), rows.count,
                      rows.columns * Index{sizeof(T)}, rows.stride * Index{sizeof(T)}};
    lines_ += block.rows * ceil_div(block.bytes, cache_line);
    if (count_ == 0 || !blocks_[count_ - 1].extend(block)) blocks_[count_++] = block;
  }

  /// Spreads the fetching over products of this many multiply-adds in all. Call it after `add`.
  Upcoming* over(Index multiply_adds) {
    rate_ = ceil_div(lines_ << rate_bits, std::max<Index>(multiply_adds, 1));
    return lines_ == 0 ? nullptr : this;
  }

  /// Evenly spaced addresses, which need not be valid.
  struct Walk {
    std::intptr_t first = 0;
    Index step = 0;
  };

  /// Counts a register tile's work, and says whether it should fetch.
  [[nodiscard]] bool is_due(Index multiply_adds) {
    owed_ += multiply_adds * rate_;
    return owed_ > 0 && next_ < count_;
  }

  /// What a tile of that many steps fetches: along a long row, or else down a column of lines.
  [[nodiscard, gnu::noinline]] Walk take(Index steps) {
    if (steps == 0) return {};  // outputs that see only padding
    Block& block = blocks_[next_];
    const std::intptr_t first = block.first + column_;
    const bool goes_down = std::min(block.rows, steps) * cache_line > block.bytes;
    const Index rows = goes_down ? std::min(block.rows, steps) : 1;
    const Index bytes =
        goes_down ? cache_line : std::min(block.bytes - column_, steps * cache_line);
    owed_ -= rows * ceil_div(bytes, cache_line) << rate_bits;
    column_ += bytes;
    if (column_ >= block.bytes) {
      column_ = 0;
      block.first += rows * block.stride;
      if ((block.rows -= rows) == 0) ++next_;
    }
    return {first, goes_down ? block.stride : ceil_div(bytes, steps)};
  }

 private:
  static constexpr int rate_bits = 20;

  struct Block {
    std::intptr_t first;
    Index rows;
    Index bytes;
    Index stride;

    /// Takes in a block that goes on where this one ends.
    bool extend(const Block& next) {
      if (rows == 1 && next.rows == 1 && next.first == first + bytes) {
        bytes += next.bytes;
        return true;
      }
      if (next.bytes != bytes || next.stride != stride || next.first != first + rows * stride) {
        return false;
      }
      rows += next.rows;
      return true;
    }
  };

  std::array<Block, 48> blocks_;
  Index count_ = 0;
  Index lines_ = 0;
  /// Both are in lines, as fixed-point numbers. The rate is for one multiply-add.
  Index rate_ = 0;
  Index owed_ = 0;
  /// The block that is being fetched, and the place in its first rows.
  Index next_ = 0;
  Index column_ = 0;
};

}  // namespace lamina::cpu
