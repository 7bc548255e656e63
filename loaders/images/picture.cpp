#include "loaders/images/picture.hpp"

#include "core/text.hpp"
#include "loaders/images/codecs.hpp"

#include <algorithm>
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
template <Index from_channels, Index to_channels, class Convert>
Picture map_pixels(const PictureView& picture, const Convert& convert) {
  const auto [height, width] = picture.size;
  Picture result(picture.size, to_channels);
  for (Index row = 0; row < height; ++row) {
    const std::uint8_t* from = picture.at(row, 0);
    std::uint8_t* to = result.at(row, 0);
    for (Index x = 0; x < width; ++x) convert(from + x * from_channels, to + x * to_channels);
  }
  return result;
}

template <Index channels>
Picture blend_with_white(const PictureView& picture) {
  return map_pixels<channels + 1, channels>(picture,
                                            [](const std::uint8_t* from, std::uint8_t* to) {
                                              const int alpha = from[channels];
                                              for (Index c = 0; c < channels; ++c)
                                                to[c] = 255 - ((255 - from[c]) * alpha + 127) / 255;
                                            });
}

}  // namespace

Region centre_of(Extent whole, Extent part) {
  return {(whole.height - part.height) / 2, (whole.width - part.width) / 2, part};
}

Picture resized(const PictureView& picture, const Region& region, Extent size,
                ResizeFilter filter) {
  naming("once it is scaled", [&] { check_pixel_count(size); });
  Picture result(size, picture.channels);
  if (size == region.size) {
    for (Index row = 0; row < size.height; ++row) {
      std::copy_n(picture.at(region.top + row, region.left), size.width * picture.channels,
                  result.at(row, 0));
    }
    return result;
  }
  const auto narrow = [](Index value) { return static_cast<int>(value); };
  const int succeeded = stbir_resize_uint8_generic(
      picture.at(region.top, region.left), narrow(region.size.width), narrow(region.size.height),
      narrow(picture.stride), result.bytes.data(), narrow(size.width), narrow(size.height), 0,
      narrow(picture.channels), STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
      filter == ResizeFilter::bicubic ? STBIR_FILTER_CATMULLROM : STBIR_FILTER_TRIANGLE,
      STBIR_COLORSPACE_LINEAR, nullptr);
  if (succeeded == 0) throw std::bad_alloc();
  return result;
}

Picture in_grey(const PictureView& picture, ChannelOrder order) {
  // The weights of BT.601, in thousandths.
  const int first = order == ChannelOrder::rgb ? 299 : 114;
  const int last = order == ChannelOrder::rgb ? 114 : 299;
  return map_pixels<3, 1>(picture, [=](const std::uint8_t* from, std::uint8_t* to) {
    *to = (first * from[0] + 587 * from[1] + last * from[2] + 500) / 1000;
  });
}

Picture over_white(const PictureView& picture) {
  return picture.channels == 2 ? blend_with_white<1>(picture) : blend_with_white<3>(picture);
}

Picture with_channels(Picture picture, Index channels) {
  if (picture.channels == channels) return picture;
  if (channels == 1) return in_grey(picture, ChannelOrder::rgb);
  return map_pixels<1, 3>(
      picture, [](const std::uint8_t* grey, std::uint8_t* to) { std::fill_n(to, 3, *grey); });
}

Picture upright(Picture picture, int orientation) {
  if (orientation < 2 || orientation > 8) return picture;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const auto [height, width] = picture.size;
  Picture result(transposed ? Extent{width, height} : picture.size, picture.channels);
  for (Index row = 0; row < height; ++row) {
    const Index y = from_bottom ? height - 1 - row : row;
    for (Index column = 0; column < width; ++column) {
      const Index x = from_right ? width - 1 - column : column;
      std::copy_n(picture.at(row, column), picture.channels,
                  transposed ? result.at(x, y) : result.at(y, x));
    }
  }
  return result;
}

}  // namespace lamina
