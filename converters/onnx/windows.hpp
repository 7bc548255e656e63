#pragma once

// The windows of convolutions and pools, and the padding that they take.

#include <optional>
#include <string>

#include "converters/onnx/layer_writer.hpp"
#include "converters/onnx/translation.hpp"
#include "layers/builtin/window.hpp"

namespace lamina::converters {

/// Throws InputError if one of the sizes, of which there are some, is below `lowest` or absurd.
void check_range(const Sizes& sizes, std::string_view name, Index lowest);

/// The kernel, the strides and the pads of a layer, and for a convolution the dilations.
[[nodiscard]] Attributes window_attributes(const Layer& layer, bool has_dilation);

/// A window as its node's attributes give it. One along a sequence is that of an image of one row.
class WindowRule {
 public:
  /// `kernel` serves if the node gives none.
  WindowRule(const Node& node, const Sizes& kernel);

  [[nodiscard]] bool is_along_steps() const { return axes_ == 1; }
  [[nodiscard]] Size2D kernel() const { return {kernel_[0], kernel_[1]}; }
  [[nodiscard]] Size2D stride() const { return {strides_[0], strides_[1]}; }
  [[nodiscard]] Size2D dilation() const { return {dilations_[0], dilations_[1]}; }
  [[nodiscard]] Margins pads() const { return {pads_[0], pads_[2], pads_[1], pads_[3]}; }
  [[nodiscard]] bool is_same() const {
    return auto_pad_ == "SAME_UPPER" || auto_pad_ == "SAME_LOWER";
  }

  /// What it does down the rows of an image, as a window along steps.
  [[nodiscard]] WindowRule along_rows() const;

  /// Over the input without its border, which becomes part of the padding.
  [[nodiscard]] Window over(const Flow& x) const;
  [[nodiscard]] Shape output_shape(const Window& window, Index channels) const;

  [[nodiscard]] std::optional<Padding> find_padding(const Window& wanted) const;
  // Lamina's padding for the same windows. Both throw a ShapedRefusal if there is none.
  [[nodiscard]] Padding padding_for(const Flow& x, Index channels) const;
  /// It gets a notice if it gives them at this length, but not at all others.
  [[nodiscard]] Padding1D step_padding_for(const Flow& x, Index channels, Findings& findings) const;

 private:
  [[nodiscard]] WindowAxis along(std::size_t i, Index input, const Flow& x) const;

  std::size_t axes_;
  Sizes kernel_;
  Sizes strides_;
  Sizes dilations_;
  Sizes pads_;
  std::string auto_pad_;
  bool rounds_up_;
};

/// On all four sides together.
[[nodiscard]] Index padded_cells(const Window& window);

}  // namespace lamina::converters
