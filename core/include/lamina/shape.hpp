#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace lamina {

/// The type of sizes, counts and positions.
using Index = std::int64_t;

/// The sizes of a tensor's axes, slowest first. With no axes it describes a scalar.
class Shape {
 public:
  static constexpr std::size_t max_rank = 8;
  static constexpr Index max_elements = Index{1} << 40;

  Shape() = default;
  /// Throws InputError for a negative size, or past `max_rank` or `max_elements`.
  Shape(std::initializer_list<Index> sizes);
  explicit Shape(std::span<const Index> sizes);

  [[nodiscard]] std::size_t rank() const { return rank_; }
  [[nodiscard]] Index elements() const;
  /// Throws InputError if there is no such axis.
  [[nodiscard]] Index operator[](std::size_t axis) const;
  [[nodiscard]] const Index* begin() const { return sizes_.data(); }
  [[nodiscard]] const Index* end() const { return sizes_.data() + rank_; }

  /// [N, C, H, W] gives [C, H, W].
  [[nodiscard]] Shape example() const;
  /// [C, H, W] gives [count, C, H, W].
  [[nodiscard]] Shape batched(Index count) const;

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::array<Index, max_rank> sizes_{};
  std::size_t rank_ = 0;
};

/// As in "[3, 28, 28]".
[[nodiscard]] std::string to_string(const Shape& shape);

}  // namespace lamina
