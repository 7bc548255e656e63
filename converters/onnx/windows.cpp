#include "converters/onnx/windows.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.hpp"

namespace lamina::converters {
namespace {

void check_sizes(const Sizes& sizes, std::string_view name, std::size_t count, Index lowest) {
  require(sizes.size() == count, "only windows over height and width are supported");
  if (std::ranges::min(sizes) < lowest || std::ranges::max(sizes) > Index{1} << 24) {
    throw InputError(fmt::format("its {} [{}] are out of range", name, fmt::join(sizes, ", ")));
  }
}

Sizes sizes_at(const Node& node, std::string_view key, const Sizes& fallback, Index lowest) {
  Sizes sizes = node.get(key, fallback);
  check_sizes(sizes, key, key == "pads" ? 4 : 2, lowest);
  return sizes;
}

}  // namespace

Attributes window_attributes(const Window& window) {
  const auto& [rows, columns] = window;
  return {{"kernel_shape", Sizes{rows.kernel, columns.kernel}},
          {"strides", Sizes{rows.stride, columns.stride}},
          {"pads", Sizes{rows.before, columns.before, rows.after, columns.after}}};
}

WindowRule::WindowRule(const Node& node, const Sizes& kernel)
    : kernel_(sizes_at(node, "kernel_shape", kernel, 1)),
      strides_(sizes_at(node, "strides", {1, 1}, 1)),
      dilations_(sizes_at(node, "dilations", {1, 1}, 1)),
      pads_(sizes_at(node, "pads", {0, 0, 0, 0}, 0)),
      auto_pad_(node.get<std::string>("auto_pad", "NOTSET")),
      rounds_up_(node.get<Index>("ceil_mode", 0) != 0) {
  require(is_same() || auto_pad_ == "NOTSET" || auto_pad_ == "VALID" || auto_pad_.empty(),
          "its auto_pad is unknown");
  if (auto_pad_ == "VALID") pads_.assign(4, 0);
}

WindowAxis WindowRule::along(std::size_t i, const Flow& x) const {
  const Sizes border = x.border ? x.border->cells : Sizes(4);
  const Index size = x.shape[i + 1] + border[i] + border[i + 2];
  const Index span = dilations_[i] * (kernel_[i] - 1) + 1;
  const Index stride = strides_[i];
  Index before = pads_[i];
  Index after = pads_[i + 2];
  if (is_same()) {
    const Index total = std::max<Index>((ceil_div(size, stride) - 1) * stride + span - size, 0);
    before = auto_pad_ == "SAME_UPPER" ? total / 2 : total - total / 2;
    after = total - before;
  }
  const Index room = size + before + after - span;
  require(room >= 0, "its kernel is larger than its padded input");
  Index output = room / stride + 1;
  // Rounding up adds a window that hangs over the edge, unless it would start in the padding.
  if (rounds_up_ && room % stride != 0 && output * stride < size + before) ++output;
  return {x.shape[i + 1],       output, kernel_[i], stride, dilations_[i], before + border[i],
          after + border[i + 2]};
}

// Windows that start at the same cells are the same, whatever padding lies beyond the last.
Padding padding_for(const Window& wanted, const WindowRule& rule, Index channels) {
  const auto& [rows, columns] = wanted;
  const auto fits_evenly = [](const WindowAxis& axis) {
    const Index room = axis.input + 2 * axis.before - axis.dilation * (axis.kernel - 1) - 1;
    return room >= 0 && room / axis.stride + 1 == axis.output;
  };
  if (fits_evenly(rows) && fits_evenly(columns)) return {rows.before, columns.before};
  const Window same = slide_window({1, rows.input, columns.input}, rule.kernel(), rule.stride(),
                                   Padding::same(), rule.dilation());
  if (same.output_shape(1) == wanted.output_shape(1) && same.rows.before == rows.before &&
      same.columns.before == columns.before) {
    return Padding::same();
  }
  throw ShapedRefusal(
      fmt::format("its pads [{}, {}, {}, {}] and ceil_mode give {}x{} windows on {}x{}, which "
                  "neither equal padding on both sides nor \"same\" gives",
                  rows.before, columns.before, rows.after, columns.after, rows.output,
                  columns.output, rows.input, columns.input),
      wanted.output_shape(channels));
}

Index padded_cells(const Window& window) {
  return window.rows.before + window.rows.after + window.columns.before + window.columns.after;
}

Flow import_pad(Translation& state, const Node& node) {
  state.require_inputs(node, 1);
  const Sizes pads = state.constants.list(node, "pads", 1);
  Sizes axes = state.constants.list(node, "axes", 3);
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return state.flow(node);
  if (axes.empty()) axes = {0, 1, 2, 3};
  require(pads.size() == 2 * axes.size(), "only images can be padded");
  Border border{Sizes(4), state.setting(node, "value", 2, 0)};
  for (std::size_t i = 0; i < pads.size(); ++i) {
    const Index axis = axis_among(axes[i % axes.size()], 4);
    require(axis >= 2 || pads[i] == 0, "only height and width can be padded");
    if (axis >= 2) border.cells[axis - 2 + (i < axes.size() ? 0 : 2)] = pads[i];
  }
  check_sizes(border.cells, "pads", 4, 0);
  const auto mode = node.get<std::string>("mode", "constant");
  require(mode == "constant", fmt::format("its mode is {}, and padding is constant", mode));
  Flow x = state.flow(node);
  x.border = border;
  return x;
}

}  // namespace lamina::converters
