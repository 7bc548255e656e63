#include "converters/onnx/geometry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"

namespace lamina::converters {
namespace {

Sizes reshaped_sizes(const Sizes& sizes, Sizes target, bool keeps_zero) {
  for (std::size_t i = 0; i < std::min(target.size(), sizes.size()); ++i) {
    if (target[i] == 0 && !keeps_zero) target[i] = sizes[i];
  }
  if (const auto open = std::ranges::find(target, -1); open != target.end()) {
    *open = 1;
    *open = product(sizes) / std::max<Index>(product(target), 1);
  }
  const auto is_negative = [](Index size) { return size < 0; };
  if (product(target) != product(sizes) || std::ranges::any_of(target, is_negative)) {
    throw InputError("its shape does not fit the number of values in one example of its input");
  }
  return target;
}

Sizes squeeze(Sizes sizes, const Sizes& axes) {
  constexpr Index dropped = -1;
  for (const Index axis : axes) {
    if (std::exchange(sizes[axis_among(axis, std::ssize(sizes))], dropped) != 1) {
      throw InputError(fmt::format("the size of axis {} is not 1", axis));
    }
  }
  std::erase(sizes, axes.empty() ? 1 : dropped);
  return sizes;
}

Sizes unsqueeze(Sizes sizes, Sizes axes) {
  const Index rank = std::ssize(sizes) + std::ssize(axes);
  for (Index& axis : axes) axis = axis_among(axis, rank);
  std::ranges::sort(axes);
  for (const Index axis : axes) {
    sizes.insert(sizes.begin() + axis_among(axis, std::ssize(sizes) + 1), 1);
  }
  return sizes;
}

Cut cut_between(Index axis, Index size, Index start, Index end, Index step) {
  if (step == 0) throw InputError("its step is 0");
  if (size == 0) return {axis};
  step = std::clamp(step, -size, size);
  const Index last = step > 0 ? size : size - 1;
  start = std::clamp<Index>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<Index>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  return {axis, start, std::max<Index>((end - start + step - (step > 0 ? 1 : -1)) / step, 0), step};
}

}  // namespace

Index calculate(std::string_view op, Index left, Index right) {
  Index result = 0;
  if (op == "Div" && right > 0) return left / right;
  if (op == "Mod" && right > 0) return left % right + (left % right < 0 ? right : 0);
  if ((op == "Add" && !__builtin_add_overflow(left, right, &result)) ||
      (op == "Sub" && !__builtin_sub_overflow(left, right, &result)) ||
      (op == "Mul" && !__builtin_mul_overflow(left, right, &result))) {
    return result;
  }
  throw InputError(fmt::format("the sizes {} and {} are out of range", left, right));
}

Index product(std::span<const Index> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Index{1},
                         [](Index left, Index right) { return calculate("Mul", left, right); });
}

Sizes reshaping_list(const Node& node, const Constants& constants) {
  return constants.list(node, node.op == "Reshape" ? "shape" : "axes", 1);
}

Sizes sizes_after(const Node& node, Sizes sizes, Sizes list) {
  if (node.op == "Squeeze") return squeeze(std::move(sizes), list);
  if (node.op == "Unsqueeze") return unsqueeze(std::move(sizes), std::move(list));
  if (node.op == "Reshape") {
    return reshaped_sizes(sizes, std::move(list), node.get<Index>("allowzero", 0) != 0);
  }
  const Index axis = axis_among(node.get<Index>("axis", 1), std::ssize(sizes));
  return {product(std::span(sizes).first(axis)), product(std::span(sizes).subspan(axis))};
}

std::vector<Cut> slice_cuts(const Node& node, const Constants& constants, Sizes sizes) {
  const Sizes starts = constants.list(node, "starts", 1);
  const Sizes ends = constants.list(node, "ends", 2);
  const Sizes axes = constants.list(node, "axes", 3);
  const Sizes steps = constants.list(node, "steps", 4);
  if (ends.size() != starts.size()) throw InputError("its starts and ends differ in number");
  std::vector<Cut> cuts;
  for (Index i = 0; i < std::ssize(starts); ++i) {
    const Index axis = axis_among(i < std::ssize(axes) ? axes[i] : i, std::ssize(sizes));
    const Index step = i < std::ssize(steps) ? steps[i] : 1;
    cuts.push_back(cut_between(axis, sizes[axis], starts[i], ends[i], step));
    sizes[axis] = cuts.back().count;
  }
  return cuts;
}

std::vector<Cut> split_cuts(const Node& node, const Constants& constants, const Sizes& sizes) {
  const Index axis = axis_among(node.get<Index>("axis", 0), std::ssize(sizes));
  const Sizes counts = constants.list(node, "split", 1);
  const Index pieces = std::ssize(node.outputs);
  std::vector<Cut> cuts;
  Index left = sizes[axis];
  for (Index i = 0; i < pieces && (counts.empty() || std::ssize(counts) == pieces); ++i) {
    const Index count = counts.empty() ? std::min(ceil_div(sizes[axis], pieces), left) : counts[i];
    if (count < 0 || count > left) break;
    cuts.push_back({axis, sizes[axis] - left, count});
    left -= count;
  }
  if (left != 0 || std::ssize(cuts) != pieces) {
    throw InputError(fmt::format("its pieces do not add up to {}", sizes[axis]));
  }
  return cuts;
}

Sizes gathered_sizes(Sizes sizes, Index axis, const Shape& indices) {
  sizes.insert(sizes.erase(sizes.begin() + axis), indices.begin(), indices.end());
  return sizes;
}

}  // namespace lamina::converters
