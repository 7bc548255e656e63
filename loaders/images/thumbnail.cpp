#include "loaders/images/thumbnail.hpp"

#include <png.h>

#include <algorithm>
#include <cmath>
#include <new>

namespace lamina {
namespace {

/// Pictures of 16 bits often use a small part of their range, and would look black.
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

}  // namespace

EncodedImage thumbnail_of(const Picture& picture) {
  const auto [height, width] = picture.size;
  const Index longest = std::max({height, width, thumbnail_side});
  const auto scaled = [&](Index side) {
    return std::max<Index>(side * thumbnail_side / longest, 1);
  };
  const Picture small = stretched_to_bytes(resized(
      picture, {.size = picture.size}, {scaled(height), scaled(width)}, ResizeFilter::bilinear));
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = small.size.width;
  png.height = small.size.height;
  png.format = small.channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, small.bytes.data(), 0, nullptr) ==
      0) {
    throw std::bad_alloc();
  }
  bytes.resize(size);
  return {"image/png", bytes};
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
