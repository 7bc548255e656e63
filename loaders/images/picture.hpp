#pragma once

#include <cstdint>
#include <vector>

#include <lamina/data_config.hpp>
#include <lamina/prediction.hpp>

namespace lamina {

struct Extent {
  Index height = 0;
  Index width = 0;

  friend bool operator==(const Extent&, const Extent&) = default;
};

struct Region {
  Index top = 0;
  Index left = 0;
  Extent size{};
};

/// Rows of pixels that something else owns.
struct PictureView {
  const std::uint8_t* data = nullptr;
  Extent size{};
  Index channels = 0;
  /// The bytes from the start of one row to the next.
  Index stride = 0;

  [[nodiscard]] const std::uint8_t* at(Index row, Index column) const {
    return data + row * stride + column * channels;
  }
};

/// Rows of pixels from the top, each one byte of grey or three of red, green and blue.
struct Picture {
  Extent size{};
  Index channels = 0;
  std::vector<std::uint8_t> bytes{};

  Picture() = default;
  Picture(Extent extent, Index channel_count)
      : size(extent), channels(channel_count), bytes(extent.height * extent.width * channels) {}

  [[nodiscard]] std::uint8_t* at(Index row, Index column) {
    return bytes.data() + (row * size.width + column) * channels;
  }
  [[nodiscard]] const std::uint8_t* at(Index row, Index column) const {
    return bytes.data() + (row * size.width + column) * channels;
  }
  operator PictureView() const { return {bytes.data(), size, channels, size.width * channels}; }
};

[[nodiscard]] Region centre_of(Extent whole, Extent part);

/// One region at another size. Shrinking averages all the pixels that each new one covers.
[[nodiscard]] Picture resized(const PictureView& picture, const Region& region, Extent size,
                              ResizeFilter filter);

/// From three channels.
[[nodiscard]] Picture in_grey(const PictureView& picture, ChannelOrder order);
/// From pixels whose last channel is an alpha.
[[nodiscard]] Picture over_white(const PictureView& picture);
[[nodiscard]] Picture with_channels(Picture picture, Index channels);

/// Turns a stored picture upright. `orientation` is EXIF's, from 1 to 8.
[[nodiscard]] Picture upright(Picture picture, int orientation);

}  // namespace lamina
