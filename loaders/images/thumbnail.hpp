#pragma once

#include <lamina/tensor.hpp>
#include "loaders/examples.hpp"
#include "loaders/images/picture.hpp"

namespace lamina {

constexpr Index thumbnail_side = 224;

/// Pictures of 16 bits often use a small part of their range, and would look black.
[[nodiscard]] Picture stretched_to_bytes(Picture picture);
/// With the same proportions, and that longer side.
[[nodiscard]] Extent with_longer_side(Extent size, Index side);
/// From 8 bits: a PNG if it is small, and else a JPEG.
[[nodiscard]] EncodedImage encoded_for_show(const Picture& picture);

/// At most `thumbnail_side` pixels a side.
[[nodiscard]] EncodedImage thumbnail_of(const Picture& picture);

/// One example of the shape [C, H, W]: in colour if C is 3, else its first channel. Values that are
/// not bytes are stretched from black to white.
[[nodiscard]] Picture picture_of(TensorView values, const Shape& shape);

}  // namespace lamina
