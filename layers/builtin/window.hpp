#pragma once

#include <lamina/layer_config.hpp>
#include "core/fields.hpp"

namespace lamina {

/// How a kernel slides along one axis. Tap k of output o reads the input at
/// o * stride + k * dilation - before.
struct WindowAxis {
  Index input = 0;
  Index output = 0;
  Index kernel = 0;
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;  ///< padding above or to the left
  Index after = 0;
};

struct Window {
  WindowAxis rows;
  WindowAxis columns;

  [[nodiscard]] Index taps() const { return rows.kernel * columns.kernel; }
  [[nodiscard]] Shape output_shape(Index channels) const {
    return {channels, rows.output, columns.output};
  }
};

struct Layer;

/// The geometry of a resolved layer that has a kernel.
[[nodiscard]] const Window& window_of(const Layer& layer);

/// Throws InputError unless it is [C, H, W].
void require_image(const Shape& input);

/// Throws InputError unless `image` is [C, H, W] and, once padded, holds the kernel.
[[nodiscard]] Window slide_window(const Shape& image, Size2D kernel, Size2D stride, Padding padding,
                                  Size2D dilation = 1);

/// Throws InputError unless it is [C, T].
void require_sequence(const Shape& input);

/// Gives a layer that reads a sequence the window of an image of one row, and the rule for its
/// lengths. Throws InputError unless the sequence, once padded, holds the kernel.
void slide_along_steps(Layer& layer, Index kernel, Index stride, Padding1D padding,
                       Index dilation = 1);

void transfer(const Field& field, Padding1D& padding);
void transfer(const Field& field, Size2D& size, Bounds bounds = size_from_one);
void transfer(const Field& field, Padding& padding);

}  // namespace lamina
