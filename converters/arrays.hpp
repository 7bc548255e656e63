#pragma once

// Rearranges the values of tensors of any type. Faults throw InputError.

#include <span>
#include <vector>

#include <lamina/tensor.hpp>

namespace lamina::converters {

using Sizes = std::vector<Index>;

/// `count` entries of one axis, `step` apart.
struct Cut {
  Index axis = 0;
  Index start = 0;
  Index count = 0;
  Index step = 1;
};

[[nodiscard]] inline Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
[[nodiscard]] inline Tensor list_of(const Sizes& values) { return {{std::ssize(values)}, values}; }
/// `count` numbers that go up from `first`.
[[nodiscard]] Sizes counting_from(Index first, Index count);

/// Counts a negative axis from the end. Throws if there is no such axis.
[[nodiscard]] Index axis_among(Index axis, Index rank);
/// `order` once it is checked. An empty one reverses the axes.
[[nodiscard]] Sizes permutation_of(Sizes order, Index rank);

/// Throws if a tensor that is made from smaller ones would be past the limit.
void check_computed_size(const Shape& shape, DType dtype);

[[nodiscard]] Tensor transposed(const Tensor& tensor, const Sizes& order);
[[nodiscard]] Tensor sliced(const Tensor& tensor, std::span<const Cut> cuts);
/// The entries of `axis` at these indices, of which a negative one counts from the end.
[[nodiscard]] Tensor taken(const Tensor& tensor, Index axis, std::span<const Index> indices);
[[nodiscard]] Tensor joined(std::span<const Tensor* const> parts, Index axis);
/// Cuts the first axis into as many equal blocks as `order` has entries, and puts them in it.
[[nodiscard]] Tensor with_blocks_in(const Tensor& tensor, const Sizes& order);
/// The indices of the first axis that `with_blocks_in` takes, for blocks of `size`.
[[nodiscard]] Sizes rows_of_blocks(const Sizes& order, Index size);

/// What both shapes broadcast to, by NumPy's rule.
[[nodiscard]] Shape common_shape(const Shape& left, const Shape& right);
/// `shape` is a `common_shape` of the tensor's.
[[nodiscard]] Tensor broadcast(const Tensor& tensor, const Shape& shape);

}  // namespace lamina::converters
