#include "loaders/images/pixels.hpp"

#include <fmt/core.h>

#include <limits>
#include <utility>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

/// The resizer counts the bytes of a row in an int.
constexpr Index longest_stride = std::numeric_limits<int>::max();

void swap_red_and_blue(Picture& picture) {
  for (std::size_t i = 0; i < picture.bytes.size(); i += 3) {
    std::swap(picture.bytes[i], picture.bytes[i + 2]);
  }
}

}  // namespace

void check_pixels(const Pixels& pixels) {
  if (pixels.data == nullptr) {
    throw InputError("the pixels' data is null; point it at the first byte of the top row");
  }
  if (pixels.width < 1 || pixels.height < 1) {
    throw InputError(
        fmt::format("the pixels' width and height are {} and {}; each must be at least 1",
                    pixels.width, pixels.height));
  }
  check_pixel_count({pixels.height, pixels.width});
  if (pixels.channels < 1 || pixels.channels > 4) {
    throw InputError(
        fmt::format("the pixels have {} channels; expected 1 (grey), 2 (grey and alpha), 3 (RGB or "
                    "BGR) or 4 (either, and alpha)",
                    pixels.channels));
  }
  const Index row = pixels.width * pixels.channels;
  if (pixels.stride != 0 && (pixels.stride < row || pixels.stride > longest_stride)) {
    throw InputError(
        fmt::format("the pixels' stride is {}, but a row of {} pixels with {} channels takes {} "
                    "bytes; expected from {} to {} bytes, or 0 for rows with no padding",
                    pixels.stride, pixels.width, pixels.channels, row, row, longest_stride));
  }
}

Picture prepare_pixels(const Pixels& pixels, const ImageTransform& transform) {
  PictureView view{pixels.data,
                   {pixels.height, pixels.width},
                   pixels.channels,
                   pixels.stride == 0 ? pixels.width * pixels.channels : pixels.stride};
  Picture converted;
  if (view.has_alpha()) {
    converted = over_background(view, transform.preprocessing().background);
    view = converted;
  }
  if (view.channels == 3 && transform.input()[0] == 1) {
    converted = in_grey(view, pixels.order);
    view = converted;
  }
  // Resizing treats all channels alike, so they are swapped or repeated afterwards, on fewer
  // pixels.
  Picture prepared = transform.resize(view);
  if (prepared.channels == 3 && pixels.order == ChannelOrder::bgr) swap_red_and_blue(prepared);
  return with_channels(std::move(prepared), transform.input()[0]);
}

}  // namespace lamina
