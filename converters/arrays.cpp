#include "converters/arrays.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina::converters {
namespace {

/// Another way through the values of a tensor.
struct Walk {
  explicit Walk(const Tensor& tensor) : sizes(sizes_of(tensor.shape())), strides(sizes.size(), 1) {
    for (std::size_t i = sizes.size(); i-- > 1;) strides[i - 1] = strides[i] * sizes[i];
  }

  Sizes sizes;
  Sizes strides;
  Index start = 0;
};

Tensor collect(const Tensor& source, const Walk& walk) {
  Tensor result(Shape(walk.sizes), source.dtype());
  const std::size_t width = size_of(source.dtype());
  Sizes position(walk.sizes.size());
  const Index count = result.size();
  for (Index to = 0, from = walk.start; to < count; ++to) {
    std::memcpy(&result.bytes()[to * width], &source.bytes()[from * width], width);
    for (std::size_t axis = position.size(); axis-- > 0;) {
      from += walk.strides[axis];
      if (++position[axis] < walk.sizes[axis]) break;
      from -= walk.strides[axis] * std::exchange(position[axis], 0);
    }
  }
  return result;
}

/// The bytes of one entry of an axis.
std::size_t entry_bytes(const Tensor& tensor, Index axis) {
  return bytes_of(Walk(tensor).strides[axis], tensor.dtype());
}

}  // namespace

Sizes counting_from(Index first, Index count) {
  Sizes numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Index axis_among(Index axis, Index rank) {
  if (axis < -rank || axis >= rank) {
    throw InputError(fmt::format("it asks for position {} among only {}", axis, rank));
  }
  return axis < 0 ? axis + rank : axis;
}

Sizes permutation_of(Sizes order, Index rank) {
  const Sizes axes = counting_from(0, rank);
  if (order.empty()) return {axes.rbegin(), axes.rend()};
  if (!std::ranges::is_permutation(order, axes)) {
    throw InputError("its perm does not name each axis once");
  }
  return order;
}

void check_computed_size(const Shape& shape, DType dtype) {
  if (bytes_of(shape.elements(), dtype) <= limits::folded_bytes) return;
  throw InputError(fmt::format("a computed constant of {} is past the limit of {}",
                               to_string(shape), format_bytes(limits::folded_bytes)));
}

Tensor transposed(const Tensor& tensor, const Sizes& order) {
  const Walk before(tensor);
  Walk after = before;
  std::size_t i = 0;
  for (const Index axis : permutation_of(order, std::ssize(before.sizes))) {
    after.sizes[i] = before.sizes[axis];
    after.strides[i++] = before.strides[axis];
  }
  return collect(tensor, after);
}

Tensor sliced(const Tensor& tensor, std::span<const Cut> cuts) {
  Walk walk(tensor);
  for (const auto& [axis, start, count, step] : cuts) {
    walk.sizes[axis] = count;
    walk.start += start * walk.strides[axis];
    if (count > 1) walk.strides[axis] *= step;
  }
  return collect(tensor, walk);
}

Tensor taken(const Tensor& tensor, Index axis, std::span<const Index> indices) {
  Sizes sizes = sizes_of(tensor.shape());
  const Index entries = std::exchange(sizes.at(axis), std::ssize(indices));
  if (std::ssize(indices) > entries) check_computed_size(Shape(sizes), tensor.dtype());
  Tensor result(Shape(sizes), tensor.dtype());
  const std::size_t width = entry_bytes(tensor, axis);
  for (std::size_t to = 0, from = 0; to < result.bytes().size(); from += entries * width) {
    for (const Index index : indices) {
      const std::size_t entry = from + axis_among(index, entries) * width;
      std::memcpy(&result.bytes()[to], &tensor.bytes()[entry], width);
      to += width;
    }
  }
  return result;
}

Tensor joined(std::span<const Tensor* const> parts, Index axis) {
  const Tensor& first = *parts.front();
  Sizes sizes = sizes_of(first.shape());
  Index total = 0;
  for (const Tensor* part : parts) {
    total += sizes.at(axis) = part->shape()[axis];
    if (part->shape() != Shape(sizes) || part->dtype() != first.dtype()) {
      throw InputError("its inputs do not fit");
    }
  }
  sizes[axis] = total;
  // The two directions of a recurrent layer may have any size, but a long list could repeat one.
  if (parts.size() > 2) check_computed_size(Shape(sizes), first.dtype());
  Tensor result(Shape(sizes), first.dtype());
  const std::size_t width = entry_bytes(result, axis);
  std::size_t offset = 0;
  for (const Tensor* part : parts) {
    const std::size_t run = part->shape()[axis] * width;
    for (std::size_t from = 0, to = offset; from < part->bytes().size(); from += run) {
      std::memcpy(&result.bytes()[to], &part->bytes()[from], run);
      to += total * width;
    }
    offset += run;
  }
  return result;
}

Sizes rows_of_blocks(const Sizes& order, Index size) {
  Sizes rows;
  for (const Index block : order) {
    for (Index i = 0; i < size; ++i) rows.push_back(block * size + i);
  }
  return rows;
}

Tensor with_blocks_in(const Tensor& tensor, const Sizes& order) {
  return taken(tensor, 0, rows_of_blocks(order, tensor.shape()[0] / std::ssize(order)));
}

Shape common_shape(const Shape& left, const Shape& right) {
  const bool left_is_longer = left.rank() > right.rank();
  Sizes sizes = sizes_of(left_is_longer ? left : right);
  const Shape& shorter = left_is_longer ? right : left;
  auto size = sizes.end() - static_cast<Index>(shorter.rank());
  for (const Index other : shorter) {
    if (*size == 1) *size = other;
    if (*size++ == other || other == 1) continue;
    throw InputError(fmt::format("{} does not fit {}", to_string(left), to_string(right)));
  }
  return Shape(sizes);
}

Tensor broadcast(const Tensor& tensor, const Shape& shape) {
  if (shape == tensor.shape()) return tensor;
  check_computed_size(shape, tensor.dtype());
  Walk walk(tensor);
  for (std::size_t i = 0; i < walk.sizes.size(); ++i) {
    if (walk.sizes[i] == 1) walk.strides[i] = 0;
  }
  walk.strides.insert(walk.strides.begin(), shape.rank() - walk.sizes.size(), 0);
  walk.sizes = sizes_of(shape);
  return collect(tensor, walk);
}

}  // namespace lamina::converters
