// A saved network does not hold its input's shape, so this works back to it from the first layer
// whose own input is known.

#include <fmt/core.h>

#include <algorithm>

#include <lamina/layers.hpp>
#include "converters/dl4j/layers.hpp"

namespace lamina::converters {
namespace {

/// The sizes that one axis may have.
struct Extent {
  Index least = 0;
  Index most = 0;
};

[[noreturn]] void ask_for_input(std::string_view hint) {
  throw InputError(fmt::format(
      "the file does not give the shape of the input; give the input shape C,H,W{}", hint));
}

Extent before_window(Extent after, const Conv2D& window, bool is_strict, Index Size2D::* axis) {
  const Index stride = window.stride.*axis;
  const Index span = window.dilation.*axis * (window.kernel.*axis - 1) + 1;
  const Index first = window.padding.is_same ? 1 : span - 2 * (window.padding.size.*axis);
  const Extent before{std::max<Index>((after.least - 1) * stride + first, 1),
                      (after.most - 1) * stride + first + (is_strict ? 0 : stride - 1)};
  if (before.most < 1 || static_cast<double>(before.most) > size_from_one.high) ask_for_input("");
  return before;
}

std::optional<Conv2D> window_of(const SavedLayer& layer) {
  if (const auto* convolution = layer.config.get_if<Conv2D>()) return *convolution;
  const auto* pool = layer.config.get_if<Pool2D>();
  if (pool == nullptr) return std::nullopt;
  return Conv2D{.kernel = pool->kernel, .stride = *pool->stride, .padding = pool->padding};
}

Shape work_back(std::span<const SavedLayer> layers, const Shape& image) {
  Index channels = image[0];
  Extent rows{image[1], image[1]};
  Extent columns{image[2], image[2]};
  for (std::size_t i = layers.size(); i-- > 0;) {
    const SavedLayer& layer = layers[i];
    const std::optional<Conv2D> window = window_of(layer);
    if (!window) continue;
    if (layer.is<Conv2D>()) channels = layer.source.get<Index>("nin", size_from_one);
    const bool is_strict = layer.source.get_or<std::string>("convolutionMode", "") == "Strict";
    rows = before_window(rows, *window, is_strict, &Size2D::rows);
    columns = before_window(columns, *window, is_strict, &Size2D::columns);
  }
  if (rows.least != rows.most || columns.least != columns.most) {
    ask_for_input(fmt::format(" (the layers fit {0},{1},{2} up to {0},{3},{4})", channels,
                              rows.least, columns.least, rows.most, columns.most));
  }
  return {channels, rows.least, columns.least};
}

}  // namespace

Shape infer_input(const std::vector<SavedLayer>& layers) {
  bool has_windows = false;
  for (std::size_t i = 0; i < layers.size() && !layers[i].is<GlobalPool>(); ++i) {
    const SavedLayer& layer = layers[i];
    if (layer.image) return work_back(std::span(layers).first(i), *layer.image);
    has_windows = has_windows || layer.is<Conv2D, Pool2D>();
    if (!layer.is<Dense, Output>()) continue;
    if (has_windows) break;
    return {layer.source.get<Index>("nin", size_from_one)};
  }
  ask_for_input("");
}

}  // namespace lamina::converters
