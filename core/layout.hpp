#pragma once

#include <cstddef>

#include <lamina/precision.hpp>
#include <lamina/shape.hpp>
#include "core/dtype.hpp"

namespace lamina {

/// The order of a batch of images in memory. The API, files and the reference use `nchw`.
enum class Layout { nchw, nhwc };

/// How a value between two steps is kept: in the network's own type, or rounded to half the size
/// of float32.
using Storage = Precision;

[[nodiscard]] inline std::size_t bytes_of(Index elements, DType dtype, Storage storage) {
  return storage == Storage::full ? bytes_of(elements, dtype)
                                  : 2 * static_cast<std::size_t>(elements);
}

/// The values per channel in one example, whose shape is [C, H, W], [C, T] or [features].
[[nodiscard]] inline Index pixels_of(const Shape& example) {
  return example.elements() / example[0];
}

/// A sequence lies in memory as an image of one row does.
[[nodiscard]] inline bool is_sequence(const Shape& example) { return example.rank() == 2; }

/// With one channel or one pixel, both layouts are the same bytes.
[[nodiscard]] inline bool layout_matters(const Shape& example) {
  return example[0] > 1 && pixels_of(example) > 1;
}

}  // namespace lamina
