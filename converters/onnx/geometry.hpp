#pragma once

// What the operators that only move values do to sizes, alike for constants and for computed
// values. Faults throw InputError.

#include <span>
#include <string_view>
#include <vector>

#include "converters/onnx/constants.hpp"

namespace lamina::converters {

/// Add, Sub, Mul, Div or Mod of two sizes.
[[nodiscard]] Index calculate(std::string_view op, Index left, Index right);
[[nodiscard]] Index product(std::span<const Index> sizes);

/// The shape of a Reshape, or the axes of a Squeeze or an Unsqueeze.
[[nodiscard]] Sizes reshaping_list(const Node& node, const Constants& constants);
/// What Flatten, Squeeze, Unsqueeze or Reshape makes of `sizes`, given its `reshaping_list`.
[[nodiscard]] Sizes sizes_after(const Node& node, Sizes sizes, Sizes list);

/// What a Slice keeps, with a cut for each axis that it names.
[[nodiscard]] std::vector<Cut> slice_cuts(const Node& node, const Constants& constants,
                                          Sizes sizes);
/// What each output of a Split keeps.
[[nodiscard]] std::vector<Cut> split_cuts(const Node& node, const Constants& constants,
                                          const Sizes& sizes);
/// The sizes that a Gather gives.
[[nodiscard]] Sizes gathered_sizes(Sizes sizes, Index axis, const Shape& indices);

}  // namespace lamina::converters
