#pragma once

#include <algorithm>

#include <lamina/shape.hpp>

namespace lamina {

[[nodiscard]] constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

[[nodiscard]] constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The positions from `begin` up to, but not including, `end`.
struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] constexpr Index size() const { return end - begin; }
};

/// `total` positions cut into pieces of one size, of which the last may be shorter.
class Blocks {
 public:
  constexpr Blocks() = default;
  constexpr Blocks(Index total, Index size) : total_(total), size_(std::max<Index>(size, 1)) {}

  /// At most `count` pieces, as even as they can be with sizes that are multiples of `multiple`.
  [[nodiscard]] static constexpr Blocks split(Index total, Index count, Index multiple = 1) {
    return {total, round_up(ceil_div(total, std::max<Index>(count, 1)), multiple)};
  }
  /// The fewest even pieces of about `limit` positions or less.
  [[nodiscard]] static constexpr Blocks up_to(Index total, Index limit, Index multiple = 1) {
    return split(total, ceil_div(total, std::max<Index>(limit, 1)), multiple);
  }

  [[nodiscard]] constexpr Index count() const { return ceil_div(total_, size_); }
  [[nodiscard]] constexpr Index size() const { return size_; }
  [[nodiscard]] constexpr Index total() const { return total_; }
  [[nodiscard]] constexpr Range operator[](Index block) const {
    return {block * size_, std::min(total_, (block + 1) * size_)};
  }

 private:
  Index total_ = 0;
  Index size_ = 1;
};

}  // namespace lamina
