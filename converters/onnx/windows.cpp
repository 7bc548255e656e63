#include "converters/onnx/windows.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "converters/padding.hpp"

namespace lamina::converters {
namespace {

/// For height and width. `usual` is the least value too, and serves for an axis that is not there.
Sizes sizes_at(const Node& node, std::string_view key, std::size_t axes, Index usual,
               const Sizes& fallback = {}) {
  const std::size_t count = key == "pads" ? 2 * axes : axes;
  Sizes sizes = node.get(key, fallback.empty() ? Sizes(count, usual) : fallback);
  require((axes == 1 || axes == 2) && sizes.size() == count,
          "only windows over steps, or over height and width, are supported");
  check_range(sizes, key, usual);
  if (axes == 2) return sizes;
  return count == 1 ? Sizes{usual, sizes[0]} : Sizes{usual, sizes[0], usual, sizes[1]};
}

}  // namespace

void check_range(const Sizes& sizes, std::string_view name, Index lowest) {
  if (std::ranges::min(sizes) < lowest || std::ranges::max(sizes) > Index{1} << 24) {
    throw InputError(fmt::format("its {} [{}] are out of range", name, fmt::join(sizes, ", ")));
  }
}

Attributes window_attributes(const Layer& layer, bool has_dilation) {
  const Window& window = window_of(layer);
  const auto sizes = [&](std::initializer_list<Index WindowAxis::*> members) {
    Sizes values;
    for (const auto member : members) {
      if (!is_sequence(layer.input_shape())) values.push_back(window.rows.*member);
      values.push_back(window.columns.*member);
    }
    return values;
  };
  Attributes attributes{{"kernel_shape", sizes({&WindowAxis::kernel})},
                        {"strides", sizes({&WindowAxis::stride})},
                        {"pads", sizes({&WindowAxis::before, &WindowAxis::after})}};
  if (has_dilation) attributes["dilations"] = sizes({&WindowAxis::dilation});
  return attributes;
}

WindowRule::WindowRule(const Node& node, const Sizes& kernel)
    : axes_(node.get("kernel_shape", kernel).size()),
      kernel_(sizes_at(node, "kernel_shape", axes_, 1, kernel)),
      strides_(sizes_at(node, "strides", axes_, 1)),
      dilations_(sizes_at(node, "dilations", axes_, 1)),
      pads_(sizes_at(node, "pads", axes_, 0)),
      auto_pad_(node.get<std::string>("auto_pad", "NOTSET")),
      rounds_up_(node.get<Index>("ceil_mode", 0) != 0) {
  require(is_same() || auto_pad_ == "NOTSET" || auto_pad_ == "VALID" || auto_pad_.empty(),
          "its auto_pad is unknown");
  if (auto_pad_ == "VALID") pads_.assign(4, 0);
}

WindowRule WindowRule::along_rows() const {
  WindowRule rule = *this;
  rule.axes_ = 1;
  rule.kernel_ = {1, kernel_[0]};
  rule.strides_ = {1, strides_[0]};
  rule.dilations_ = {1, dilations_[0]};
  rule.pads_ = {0, pads_[0], 0, pads_[2]};
  return rule;
}

Window WindowRule::over(const Flow& x) const {
  const Shape input = example_of(x);
  require(input.rank() == axes_ + 1,
          fmt::format("it needs {}, but its input is {}",
                      is_along_steps() ? "sequences of [C, T]" : "images of [C, H, W]",
                      to_string(input)));
  return {along(0, is_along_steps() ? 1 : input[1], x), along(1, input[axes_], x)};
}

Shape WindowRule::output_shape(const Window& window, Index channels) const {
  return is_along_steps() ? Shape{channels, window.columns.output} : window.output_shape(channels);
}

WindowAxis WindowRule::along(std::size_t i, Index input, const Flow& x) const {
  const Sizes border = x.border ? x.border->cells : Sizes(4);
  const Index size = input + border[i] + border[i + 2];
  const Index span = dilations_[i] * (kernel_[i] - 1) + 1;
  const Index stride = strides_[i];
  Index before = pads_[i];
  Index after = pads_[i + 2];
  if (is_same()) {
    const WindowAxis same =
        padded_to_same({size, 0, kernel_[i], stride, dilations_[i]}, auto_pad_ == "SAME_UPPER");
    before = same.before;
    after = same.after;
  }
  const Index room = size + before + after - span;
  require(room >= 0, "its kernel is larger than its padded input");
  Index output = room / stride + 1;
  // Rounding up adds a window that hangs over the edge, unless it would start in the padding.
  if (rounds_up_ && room % stride != 0 && output * stride < size + before) ++output;
  return {
      input, output, kernel_[i], stride, dilations_[i], before + border[i], after + border[i + 2]};
}

std::optional<Padding> WindowRule::find_padding(const Window& wanted) const {
  const auto& [rows, columns] = wanted;
  if (gives_windows(rows, rows.before, rows.before) &&
      gives_windows(columns, columns.before, columns.before)) {
    return Padding(rows.before, columns.before);
  }
  const Window same =
      slide_window({1, rows.input, columns.input}, kernel(), stride(), Padding::same(), dilation());
  if (same.output_shape(1) == wanted.output_shape(1) && same.rows.before == rows.before &&
      same.columns.before == columns.before) {
    return Padding::same();
  }
  return std::nullopt;
}

Padding WindowRule::padding_for(const Flow& x, Index channels) const {
  const Window wanted = over(x);
  if (const std::optional<Padding> padding = find_padding(wanted)) return *padding;
  const auto& [rows, columns] = wanted;
  throw ShapedRefusal(
      fmt::format("its pads [{}, {}, {}, {}] and ceil_mode give {}x{} windows on {}x{}, which "
                  "neither equal padding on both sides nor \"same\" gives",
                  rows.before, columns.before, rows.after, columns.after, rows.output,
                  columns.output, rows.input, columns.input),
      wanted.output_shape(channels));
}

Padding1D WindowRule::step_padding_for(const Flow& x, Index channels, Findings& findings) const {
  const WindowAxis wanted = over(x).columns;
  const auto windows_at = [&](Index steps) { return along(1, steps, x); };
  if (const auto padding = step_padding(windows_at, wanted.input, findings)) return *padding;
  throw ShapedRefusal(
      fmt::format(
          "its pads [{}, {}] and ceil_mode give {} windows on {} steps, which neither equal "
          "padding at both ends, \"same\" nor \"causal\" gives",
          wanted.before, wanted.after, wanted.output, wanted.input),
      {channels, wanted.output});
}

Index padded_cells(const Window& window) {
  return window.rows.before + window.rows.after + window.columns.before + window.columns.after;
}

}  // namespace lamina::converters
