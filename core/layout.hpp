#pragma once

#include <lamina/shape.hpp>

namespace lamina {

/// The order of a batch of images in memory. The API, files and the reference use `nchw`.
enum class Layout { nchw, nhwc };

/// The values per channel in one example, whose shape is [C, H, W] or [features].
[[nodiscard]] inline Index pixels_of(const Shape& example) {
  return example.elements() / example[0];
}

/// With one channel or one pixel, both layouts are the same bytes.
[[nodiscard]] inline bool layout_matters(const Shape& example) {
  return example[0] > 1 && pixels_of(example) > 1;
}

}  // namespace lamina
