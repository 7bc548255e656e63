#include <lamina/shape.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include <lamina/error.hpp>

namespace lamina {
namespace {

std::string describe_sizes(std::span<const Index> sizes) {
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

void check_sizes(std::span<const Index> sizes) {
  if (sizes.size() > Shape::max_rank) {
    throw InputError(
        fmt::format("a tensor has {} axes, and the limit is {}", sizes.size(), Shape::max_rank));
  }
  Index elements = 1;
  for (const Index size : sizes) {
    if (size < 0) {
      throw InputError(fmt::format("the shape {} has a negative size", describe_sizes(sizes)));
    }
    // An empty axis counts as 1, so that the product of any other axes is bounded too.
    if (__builtin_mul_overflow(elements, std::max<Index>(size, 1), &elements) ||
        elements > Shape::max_elements) {
      throw InputError(fmt::format("the shape {} is past the limit of 2^40 values in one tensor",
                                   describe_sizes(sizes)));
    }
  }
}

}  // namespace

Shape::Shape(std::initializer_list<Index> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

Shape::Shape(std::span<const Index> sizes) : rank_(sizes.size()) {
  check_sizes(sizes);
  std::ranges::copy(sizes, sizes_.begin());
}

Index Shape::elements() const {
  return std::accumulate(begin(), end(), Index{1}, std::multiplies{});
}

Index Shape::operator[](std::size_t axis) const {
  if (axis >= rank_) {
    throw InputError(fmt::format("the shape {} has no axis {}", to_string(*this), axis));
  }
  return sizes_[axis];
}

Shape Shape::example() const {
  if (rank_ == 0) throw InputError("a scalar holds no examples; the first axis must count them");
  return Shape(std::span(begin() + 1, end()));
}

Shape Shape::batched(Index count) const {
  std::array<Index, max_rank + 1> sizes{count};
  std::ranges::copy(*this, sizes.begin() + 1);
  return Shape(std::span(sizes.data(), rank_ + 1));
}

std::string to_string(const Shape& shape) { return describe_sizes({shape.begin(), shape.end()}); }

}  // namespace lamina
