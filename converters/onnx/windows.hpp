#pragma once

// The windows of convolutions and pools, and the padding that they take.

#include <string>

#include "converters/onnx/layer_writer.hpp"
#include "converters/onnx/translation.hpp"
#include "layers/builtin/window.hpp"

namespace lamina::converters {

/// The kernel, the strides and the pads.
[[nodiscard]] Attributes window_attributes(const Window& window);

/// A window as its node's attributes give it.
class WindowRule {
 public:
  /// `kernel` serves if the node gives none.
  WindowRule(const Node& node, const Sizes& kernel);

  [[nodiscard]] Size2D kernel() const { return {kernel_[0], kernel_[1]}; }
  [[nodiscard]] Size2D stride() const { return {strides_[0], strides_[1]}; }
  [[nodiscard]] Size2D dilation() const { return {dilations_[0], dilations_[1]}; }

  /// Over the image without its border, which becomes part of the padding.
  [[nodiscard]] Window over(const Flow& x) const { return {along(0, x), along(1, x)}; }

 private:
  [[nodiscard]] bool is_same() const {
    return auto_pad_ == "SAME_UPPER" || auto_pad_ == "SAME_LOWER";
  }
  [[nodiscard]] WindowAxis along(std::size_t i, const Flow& x) const;

  Sizes kernel_;
  Sizes strides_;
  Sizes dilations_;
  Sizes pads_;
  std::string auto_pad_;
  bool rounds_up_;
};

/// Lamina's padding for the same windows. Throws a ShapedRefusal if there is none.
[[nodiscard]] Padding padding_for(const Window& wanted, const WindowRule& rule, Index channels);
/// On all four sides together.
[[nodiscard]] Index padded_cells(const Window& window);

/// Adds no layer: the flow gets a border, which the next window takes as its padding.
[[nodiscard]] Flow import_pad(Translation& state, const Node& node);

}  // namespace lamina::converters
