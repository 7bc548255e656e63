#pragma once

#include <cstdint>
#include <limits>
#include <span>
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
  Index bit_depth = 8;

  [[nodiscard]] Index pixel_bytes() const { return channels * bit_depth / 8; }
  [[nodiscard]] bool has_alpha() const { return channels % 2 == 0; }
  template <class Sample = std::uint8_t>
  [[nodiscard]] const Sample* at(Index row, Index column) const {
    return reinterpret_cast<const Sample*>(data + row * stride + column * pixel_bytes());
  }
};

/// Rows of pixels from the top, in grey or in red, green and blue. Two and four channels end with
/// an alpha. A sample has 8 bits, or 16 in the machine's byte order.
struct Picture {
  Extent size{};
  Index channels = 0;
  Index bit_depth = 8;
  std::vector<std::uint8_t> bytes{};

  Picture() = default;
  Picture(Extent extent, Index channel_count, Index bits = 8)
      : size(extent),
        channels(channel_count),
        bit_depth(bits),
        bytes(extent.height * extent.width * pixel_bytes()) {}
  explicit Picture(const PictureView& source);

  [[nodiscard]] Index pixel_bytes() const { return channels * bit_depth / 8; }
  template <class Sample = std::uint8_t>
  [[nodiscard]] Sample* at(Index row, Index column) {
    return reinterpret_cast<Sample*>(bytes.data() + (row * size.width + column) * pixel_bytes());
  }
  template <class Sample = std::uint8_t>
  [[nodiscard]] const Sample* at(Index row, Index column) const {
    return PictureView(*this).at<Sample>(row, column);
  }
  template <class Sample>
  [[nodiscard]] std::span<const Sample> samples() const {
    return {at<Sample>(0, 0), bytes.size() / sizeof(Sample)};
  }
  operator PictureView() const {
    return {bytes.data(), size, channels, size.width * pixel_bytes(), bit_depth};
  }
};

template <class Sample>
constexpr std::uint32_t white = std::numeric_limits<Sample>::max();

/// Calls `function.operator()<Sample>()` with the type of a sample of that depth.
template <class Function>
decltype(auto) with_sample_type(Index bit_depth, const Function& function) {
  if (bit_depth == 16) return function.template operator()<std::uint16_t>();
  return function.template operator()<std::uint8_t>();
}

[[nodiscard]] Region centre_of(Extent whole, Extent part);

/// One region at another size. Shrinking averages all the pixels that each new one covers.
[[nodiscard]] Picture resized(const PictureView& picture, const Region& region, Extent size,
                              ResizeFilter filter);

/// From three channels.
[[nodiscard]] Picture in_grey(const PictureView& picture, ChannelOrder order);
/// From pixels whose last channel is an alpha. The background is a grey from 0 to 1.
[[nodiscard]] Picture over_background(const PictureView& picture, double background);
[[nodiscard]] Picture with_bit_depth(Picture picture, Index bit_depth);
[[nodiscard]] Picture with_channels(Picture picture, Index channels);

/// Turns a stored picture upright. `orientation` is EXIF's, from 1 to 8.
[[nodiscard]] Picture upright(Picture picture, int orientation);

}  // namespace lamina
