#pragma once

// Image files, made for tests.

#include <functional>
#include <optional>
#include <string>

#include "loaders/images/picture.hpp"

namespace lamina::test {

/// `level(row, column, channel)` gives each sample.
[[nodiscard]] Picture painted(Extent size, Index channels,
                              const std::function<Index(Index, Index, Index)>& level,
                              Index bit_depth = 8);

/// Four channels are CMYK as Adobe stores it, with 255 for no ink.
[[nodiscard]] std::string jpeg_of(const Picture& picture, int orientation = 0);

struct PngOptions {
  /// Each byte b is stored as 257 * b.
  bool sixteen_bits = false;
  /// Red, green and blue for each value of a picture with one channel.
  std::vector<std::uint8_t> palette{};
  int orientation = 0;
  bool is_interlaced = false;
  /// For a gAMA chunk, unless it is 0.
  double gamma = 0;
  /// 1, 2 or 4, for a picture whose samples fit that many.
  int packed_bits = 0;
  /// The grey level, or the place in the palette, that a tRNS chunk makes transparent.
  std::optional<int> transparent{};
};
/// Two and four channels end with an alpha.
[[nodiscard]] std::string png_of(const Picture& picture, PngOptions options = {});

/// Lossless, from four channels.
[[nodiscard]] std::string webp_of(const Picture& picture);

struct TiffOptions {
  /// libtiff's constants. By default the channels decide between grey and RGB.
  std::optional<int> photometric{};
  int compression = 1;
  int orientation = 1;
  /// What the last of two or four channels is. The default is an alpha that is not premultiplied.
  int extra_sample = 2;
  bool has_tiles = false;
  bool has_planes = false;
  bool is_big_endian = false;
  /// Each sample s of a picture with 8 bits is stored as the float s / `float_divisor`.
  float float_divisor = 0;
  /// 1, 2 or 4, for a picture whose samples fit that many.
  int packed_bits = 0;
  /// As for a PNG.
  std::vector<std::uint8_t> palette{};
  int pages = 1;
};
[[nodiscard]] std::string tiff_of(const Picture& picture, const TiffOptions& options = {});

struct BmpOptions {
  int header_bytes = 40;
  int bits = 24;
  int compression = 0;
  /// What lies between the header and the pixels, or ends the header: masks, a palette or a gap.
  std::string table{};
};
/// `pixels` are as the file holds them. A height below 0 puts the top row first.
[[nodiscard]] std::string bmp_of(Extent size, std::string_view pixels,
                                 const BmpOptions& options = {});

struct GifOptions {
  std::optional<int> transparent{};
  int frames = 1;
};
/// From one channel of values under 128. The value v has the colour (2v, v, 255 - v).
[[nodiscard]] std::string gif_of(const Picture& picture, const GifOptions& options = {});

}  // namespace lamina::test
