#include "loaders/images/picture.hpp"

#include "core/text.hpp"
#include "loaders/images/codecs.hpp"

#include <algorithm>
#include <cmath>
#include <new>

// A private copy, because Debian's libstb keeps assertions that would abort the host on rounding.
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_STATIC
#define STBIR_ASSERT(condition) static_cast<void>(0)
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image_resize.h>

namespace lamina {
namespace {

/// Calls `convert(from, to)` for each pixel. Channels that are constants let it be unrolled.
template <class Sample, Index from_channels, Index to_channels, class Convert>
Picture map_pixels(const PictureView& picture, const Convert& convert) {
  const auto [height, width] = picture.size;
  Picture result(picture.size, to_channels, picture.bit_depth);
  for (Index row = 0; row < height; ++row) {
    const auto* from = picture.at<Sample>(row, 0);
    auto* to = result.at<Sample>(row, 0);
    for (Index x = 0; x < width; ++x) convert(from + x * from_channels, to + x * to_channels);
  }
  return result;
}

template <class Sample, Index channels>
Picture blend(const PictureView& picture, double background) {
  constexpr std::uint32_t opaque = white<Sample>;
  const auto behind = static_cast<Sample>(std::lround(background * opaque));
  return map_pixels<Sample, channels + 1, channels>(picture, [=](const Sample* from, Sample* to) {
    const std::uint32_t alpha = from[channels];
    const std::uint32_t rest = behind * (opaque - alpha) + opaque / 2;
    for (Index c = 0; c < channels; ++c) to[c] = (from[c] * alpha + rest) / opaque;
  });
}

PictureView part_of_picture(const PictureView& picture, const Region& region) {
  return {picture.at(region.top, region.left), region.size, picture.channels, picture.stride,
          picture.bit_depth};
}

}  // namespace

Picture::Picture(const PictureView& source)
    : Picture(source.size, source.channels, source.bit_depth) {
  for (Index row = 0; row < size.height; ++row) {
    std::copy_n(source.at(row, 0), size.width * pixel_bytes(), at(row, 0));
  }
}

Region centre_of(Extent whole, Extent part) {
  return {(whole.height - part.height) / 2, (whole.width - part.width) / 2, part};
}

Picture resized(const PictureView& picture, const Region& region, Extent size,
                ResizeFilter filter) {
  naming("once it is scaled", [&] { check_pixel_count(size); });
  const PictureView source = part_of_picture(picture, region);
  if (size == region.size) return Picture(source);
  Picture result(size, picture.channels, picture.bit_depth);
  const auto narrow = [](Index value) { return static_cast<int>(value); };
  const stbir_filter kernel =
      filter == ResizeFilter::bicubic ? STBIR_FILTER_CATMULLROM : STBIR_FILTER_TRIANGLE;
  const int succeeded = stbir_resize(
      source.data, narrow(source.size.width), narrow(source.size.height), narrow(source.stride),
      result.bytes.data(), narrow(size.width), narrow(size.height), 0,
      picture.bit_depth == 16 ? STBIR_TYPE_UINT16 : STBIR_TYPE_UINT8, narrow(picture.channels),
      STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, kernel, kernel,
      STBIR_COLORSPACE_LINEAR, nullptr);
  if (succeeded == 0) throw std::bad_alloc();
  return result;
}

Picture in_grey(const PictureView& picture, ChannelOrder order) {
  // The weights of BT.601, in thousandths.
  const int first = order == ChannelOrder::rgb ? 299 : 114;
  const int last = order == ChannelOrder::rgb ? 114 : 299;
  return with_sample_type(picture.bit_depth, [&]<class Sample>() {
    return map_pixels<Sample, 3, 1>(picture, [=](const Sample* from, Sample* to) {
      *to = (first * from[0] + 587 * from[1] + last * from[2] + 500) / 1000;
    });
  });
}

Picture over_background(const PictureView& picture, double background) {
  return with_sample_type(picture.bit_depth, [&]<class Sample>() {
    return picture.channels == 2 ? blend<Sample, 1>(picture, background)
                                 : blend<Sample, 3>(picture, background);
  });
}

Picture with_bit_depth(Picture picture, Index bit_depth) {
  if (picture.bit_depth == bit_depth) return picture;
  constexpr int ratio = white<std::uint16_t> / white<std::uint8_t>;
  Picture result(picture.size, picture.channels, bit_depth);
  if (bit_depth == 16) {
    std::ranges::transform(picture.bytes, result.at<std::uint16_t>(0, 0),
                           [](int level) { return level * ratio; });
  } else {
    std::ranges::transform(picture.samples<std::uint16_t>(), result.bytes.begin(),
                           [](int level) { return (level + ratio / 2) / ratio; });
  }
  return result;
}

Picture with_channels(Picture picture, Index channels) {
  if (picture.channels == channels) return picture;
  if (channels == 1) return in_grey(picture, ChannelOrder::rgb);
  return with_sample_type(picture.bit_depth, [&]<class Sample>() {
    return map_pixels<Sample, 1, 3>(
        picture, [](const Sample* grey, Sample* to) { std::fill_n(to, 3, *grey); });
  });
}

Picture upright(Picture picture, int orientation) {
  if (orientation < 2 || orientation > 8) return picture;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const auto [height, width] = picture.size;
  Picture result(transposed ? Extent{width, height} : picture.size, picture.channels,
                 picture.bit_depth);
  // Copies that no store of a byte can alias, so that they stay in registers.
  const Index pixel_bytes = picture.pixel_bytes();
  const Index down = (transposed ? 1 : width) * pixel_bytes;
  const Index across = (transposed ? height : 1) * pixel_bytes;
  const std::uint8_t* from = picture.bytes.data();
  std::uint8_t* to = result.bytes.data();
  for (Index row = 0; row < height; ++row) {
    const Index y = from_bottom ? height - 1 - row : row;
    for (Index column = 0; column < width; ++column) {
      const Index x = from_right ? width - 1 - column : column;
      std::copy_n(from + (row * width + column) * pixel_bytes, pixel_bytes,
                  to + y * down + x * across);
    }
  }
  return result;
}

}  // namespace lamina
