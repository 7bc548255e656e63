#include "loaders/images/thumbnail.hpp"

#include <algorithm>
#include <cmath>

#include "loaders/images/encode.hpp"

namespace lamina {

Picture stretched_to_bytes(Picture picture) {
  if (picture.bit_depth == 8) return picture;
  const std::span levels = picture.samples<std::uint16_t>();
  const int low = std::ranges::min(levels);
  const int width = std::max(std::ranges::max(levels) - low, 1);
  Picture result(picture.size, picture.channels);
  std::ranges::transform(levels, result.bytes.begin(),
                         [=](int level) { return 255 * (level - low) / width; });
  return result;
}

Extent with_longer_side(Extent size, Index side) {
  const Index longest = std::max(size.height, size.width);
  return {std::max<Index>(size.height * side / longest, 1),
          std::max<Index>(size.width * side / longest, 1)};
}

EncodedImage encoded_for_show(const Picture& picture) {
  if (picture.size.height * picture.size.width <= Index{96} * 96) {
    return {"image/png", encode_png(picture)};
  }
  return {"image/jpeg", encode_jpeg(picture)};
}

EncodedImage thumbnail_of(const Picture& picture) {
  const Index side = std::min(std::max(picture.size.height, picture.size.width), thumbnail_side);
  return encoded_for_show(
      stretched_to_bytes(resized(picture, {.size = picture.size},
                                 with_longer_side(picture.size, side), ResizeFilter::bilinear)));
}

Picture picture_of(TensorView values, const Shape& shape) {
  Picture picture({shape[1], shape[2]}, shape[0] == 3 ? 3 : 1);
  const Index pixels = shape[1] * shape[2];
  double low = 0;
  double high = values.dtype() == DType::uint8 ? 255 : 1;
  for (Index i = 0; i < pixels * picture.channels; ++i) {
    low = std::fmin(low, values.at(i));
    high = std::fmax(high, values.at(i));
  }
  for (Index i = 0; i < pixels * picture.channels; ++i) {
    const double level = 255 * (values.at(i) - low) / (high - low);
    picture.bytes[i % pixels * picture.channels + i / pixels] =
        std::isfinite(level) ? std::lround(level) : 0;
  }
  return picture;
}

}  // namespace lamina
