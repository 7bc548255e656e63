#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/images/codecs.hpp"
#include "loaders/images/tiff_file.hpp"

namespace lamina {
namespace {

/// How a page stores its pixels. A block is a strip or a tile.
struct TiffLayout {
  explicit TiffLayout(const TiffFile& file);

  /// The samples of one pixel in one block.
  [[nodiscard]] Index interleaved() const { return has_planes ? 1 : samples; }
  [[nodiscard]] Index row_bytes() const { return ceil_div(block.width * interleaved() * bits, 8); }
  [[nodiscard]] Index colours() const;
  [[nodiscard]] bool has_alpha() const {
    return samples > colours() && extra != EXTRASAMPLE_UNSPECIFIED;
  }
  [[nodiscard]] Index channels() const { return colours() + (has_alpha() ? 1 : 0); }

  Extent size;
  Extent block{};
  Index samples;
  Index bits;
  int format;
  int photometric;
  bool has_planes;
  /// What the first sample after the colours is.
  int extra = EXTRASAMPLE_UNSPECIFIED;
  TiffFloats floats = TiffFloats::light;
};

TiffLayout::TiffLayout(const TiffFile& file)
    : size{file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH),
           file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH)},
      samples(file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
      bits(file.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
      format(file.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)),
      photometric(file.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC,
                                          samples >= 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK)),
      has_planes(file.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE) {
  if (TIFFIsTiled(file.get()) != 0) {
    block = {file.tag<std::uint32_t>(TIFFTAG_TILELENGTH),
             file.tag<std::uint32_t>(TIFFTAG_TILEWIDTH)};
  } else {
    block = {std::min<Index>(file.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), size.height),
             size.width};
  }
  std::uint16_t count = 0;
  const std::uint16_t* extras = nullptr;
  TIFFGetFieldDefaulted(file.get(), TIFFTAG_EXTRASAMPLES, &count, &extras);
  if (count > 0) extra = extras[0];
  // OpenCV writes RGBA so.
  if (file.has_unnamed_samples() && photometric == PHOTOMETRIC_RGB && samples == 4)
    extra = EXTRASAMPLE_UNASSALPHA;
}

Index TiffLayout::colours() const {
  switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_PALETTE: return 1;
    case PHOTOMETRIC_SEPARATED: return 4;
    default: return 3;
  }
}

void check_layout(const TiffLayout& layout) {
  const auto [height, width] = layout.size;
  if (std::min({height, width, layout.block.height, layout.block.width}) == 0 ||
      layout.samples < layout.colours()) {
    throw InputError("the TIFF is damaged (it lacks rows, columns or channels)");
  }
  check_pixel_count(layout.size);
  naming("a tile", [&] { check_pixel_count(layout.block); });
  const Index stored = round_up(height, layout.block.height) * round_up(width, layout.block.width);
  // Narrower samples are unpacked to 16 bits.
  const Index pixel_bytes = layout.samples * ceil_div(std::max<Index>(layout.bits, 16), 8);
  if (pixel_bytes > Index{limits::tiff_bytes} / stored) {
    throw InputError(fmt::format("its pixels are past the limit of {} for a TIFF; save it smaller",
                                 format_bytes(limits::tiff_bytes)));
  }
}

template <class Number>
Number number_at(const std::uint8_t* row, Index place) {
  Number number{};
  std::memcpy(&number, row + place * sizeof(Number), sizeof(Number));
  return number;
}

/// Samples that do not fill whole bytes follow each other from the highest bit on.
std::uint16_t packed_at(const std::uint8_t* row, Index place, Index bits) {
  unsigned value = 0;
  for (Index bit = place * bits; bit < (place + 1) * bits; ++bit) {
    value = 2 * value + ((row[bit / 8] >> (7 - bit % 8)) & 1U);
  }
  return value;
}

/// Signed, wide and floating-point samples name no level for white. They are read if all of them
/// fit the usual one, and else refused, because any scaling would be a guess.
template <class Number>
void unpack_within(const std::uint8_t* row, double top, std::span<std::uint16_t> levels) {
  const double scale = std::is_floating_point_v<Number> ? white<std::uint16_t> : 1;
  for (Index i = 0; i < std::ssize(levels); ++i) {
    const auto value = static_cast<double>(number_at<Number>(row, i));
    if (!(value >= 0 && value <= top)) {
      throw InputError(fmt::format(
          "the TIFF holds the value {:g}, and samples of its type are read only from 0 to {}; "
          "scale it to that range, or give the values as an npy file",
          value, top));
    }
    levels[i] = std::lround(value * scale);
  }
}

template <class Number>
void unpack_floats(const std::uint8_t* row, TiffFloats floats, std::span<std::uint16_t> levels) {
  if (floats == TiffFloats::light) return unpack_within<Number>(row, 1, levels);
  for (Index i = 0; i < std::ssize(levels); ++i) {
    const auto value = static_cast<double>(number_at<Number>(row, i));
    if (!(value >= 0 && value <= white<std::uint16_t>) || value != std::floor(value)) {
      throw InputError(
          fmt::format("the TIFF holds the value {:g}, but a class is a whole number from 0 to "
                      "65535; save it so, "
                      "or for shares from 0 to 1 set data.masks.threshold to 32768",
                      value));
    }
    levels[i] = static_cast<std::uint16_t>(value);
  }
}

/// The first samples of a row.
void unpack_row(const TiffLayout& layout, const std::uint8_t* row,
                std::span<std::uint16_t> levels) {
  constexpr double top = white<std::uint16_t>;
  const auto is = [&](int format, Index bits) {
    return layout.format == format && layout.bits == bits;
  };
  if (is(SAMPLEFORMAT_UINT, 8)) {
    std::copy_n(row, levels.size(), levels.begin());
  } else if (is(SAMPLEFORMAT_UINT, 16)) {
    std::memcpy(levels.data(), row, levels.size_bytes());
  } else if (layout.format == SAMPLEFORMAT_UINT && layout.bits < 16) {
    for (Index i = 0; i < std::ssize(levels); ++i) levels[i] = packed_at(row, i, layout.bits);
  } else if (is(SAMPLEFORMAT_INT, 16)) {
    unpack_within<std::int16_t>(row, top, levels);
  } else if (is(SAMPLEFORMAT_INT, 32)) {
    unpack_within<std::int32_t>(row, top, levels);
  } else if (is(SAMPLEFORMAT_UINT, 32)) {
    unpack_within<std::uint32_t>(row, top, levels);
  } else if (is(SAMPLEFORMAT_IEEEFP, 32)) {
    unpack_floats<float>(row, layout.floats, levels);
  } else if (is(SAMPLEFORMAT_IEEEFP, 64)) {
    unpack_floats<double>(row, layout.floats, levels);
  } else {
    throw InputError(fmt::format(
        "a TIFF with samples of {} bits in the format {} is unsupported; save it with unsigned "
        "samples of 8 or 16 bits",
        layout.bits, layout.format));
  }
}

/// Copies the block at a corner of one plane into `levels`.
void read_block(const TiffFile& file, const TiffLayout& layout, const Region& part, Index plane,
                std::vector<std::uint8_t>& block, Picture& levels) {
  TIFF* tiff = file.get();
  const tmsize_t length =
      TIFFIsTiled(tiff) != 0
          ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, part.left, part.top, 0, plane),
                                block.data(), std::ssize(block))
          : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, part.top, plane), block.data(),
                                 std::ssize(block));
  file.check(length >= part.size.height * layout.row_bytes());
  const Index interleaved = layout.interleaved();
  const Index kept = std::min(interleaved, levels.channels);
  std::vector<std::uint16_t> row(part.size.width * interleaved);
  for (Index y = 0; y < part.size.height; ++y) {
    unpack_row(layout, block.data() + y * layout.row_bytes(), row);
    auto* to = levels.at<std::uint16_t>(part.top + y, part.left) + plane;
    for (Index x = 0; x < part.size.width; ++x) {
      for (Index c = 0; c < kept; ++c) to[x * levels.channels + c] = row[x * interleaved + c];
    }
  }
}

/// The colours and the alpha as they are stored, each in 16 bits.
Picture stored_levels(const TiffFile& file, const TiffLayout& layout) {
  const auto [height, width] = layout.size;
  Picture levels(layout.size, layout.channels(), 16);
  std::vector<std::uint8_t> block(layout.block.height * layout.row_bytes());
  for (Index plane = 0; plane < (layout.has_planes ? levels.channels : 1); ++plane) {
    for (Index top = 0; top < height; top += layout.block.height) {
      for (Index left = 0; left < width; left += layout.block.width) {
        const Extent size{std::min(layout.block.height, height - top),
                          std::min(layout.block.width, width - left)};
        read_block(file, layout, {top, left, size}, plane, block, levels);
      }
    }
  }
  return levels;
}

std::span<std::uint16_t> levels_of(Picture& picture) {
  return {picture.at<std::uint16_t>(0, 0), picture.bytes.size() / 2};
}

void stretch_to_16_bits(std::span<std::uint16_t> levels, Index bits) {
  if (bits >= 16) return;
  const float scale = white<std::uint16_t> / static_cast<float>((1 << bits) - 1);
  for (std::uint16_t& level : levels) level = std::rint(static_cast<float>(level) * scale);
}

/// An associated alpha is one that the colours have been multiplied by.
void divide_by_alpha(Picture& picture) {
  const std::span levels = levels_of(picture);
  for (Index pixel = 0; pixel < std::ssize(levels); pixel += picture.channels) {
    const std::uint32_t alpha = levels[pixel + picture.channels - 1];
    for (std::uint16_t& level : levels.subspan(pixel, alpha == 0 ? 0 : picture.channels - 1)) {
      level = std::min((level * white<std::uint16_t> + alpha / 2) / alpha, white<std::uint16_t>);
    }
  }
}

Picture from_levels(const TiffFile& file, const TiffLayout& layout) {
  Picture picture = stored_levels(file, layout);
  const std::span levels = levels_of(picture);
  stretch_to_16_bits(levels, layout.bits);
  if (layout.photometric == PHOTOMETRIC_MINISWHITE) {
    for (Index i = 0; i < std::ssize(levels); i += picture.channels) {
      levels[i] = white<std::uint16_t> - levels[i];
    }
  }
  if (layout.has_alpha() && layout.extra == EXTRASAMPLE_ASSOCALPHA) divide_by_alpha(picture);
  return with_bit_depth(std::move(picture), layout.bits > 8 ? 16 : 8);
}

Picture from_palette(const TiffFile& file, const TiffLayout& layout) {
  std::array<const std::uint16_t*, 3> palette{};
  file.check(layout.bits <= 16 && TIFFGetField(file.get(), TIFFTAG_COLORMAP, palette.data(),
                                               &palette[1], &palette[2]) != 0);
  const Index entries = Index{1} << layout.bits;
  // A palette has 16 bits for each colour, but some writers fill only the lower 8.
  const bool has_bytes = std::ranges::all_of(palette, [&](const std::uint16_t* colours) {
    return *std::max_element(colours, colours + entries) < 256;
  });
  const Picture stored = stored_levels(file, layout);
  const std::span ids = stored.samples<std::uint16_t>();
  Picture picture(layout.size, stored.channels + 2);
  std::uint8_t* to = picture.bytes.data();
  for (Index i = 0; i < std::ssize(ids); i += stored.channels) {
    for (const std::uint16_t* colours : palette) *to++ = colours[ids[i]] >> (has_bytes ? 0 : 8);
    if (layout.has_alpha()) *to++ = ids[i + 1] * white<std::uint8_t> / (entries - 1);
  }
  return picture;
}

/// libtiff converts YCbCr and CMYK.
Picture from_other_colours(const TiffFile& file, const TiffLayout& layout, int orientation) {
  const auto [height, width] = layout.size;
  std::vector<std::uint32_t> pixels(height * width);
  // It only mirrors, and never transposes. Asked for the file's own orientation, it does neither.
  file.check(TIFFReadRGBAImageOriented(file.get(), width, height, pixels.data(), orientation,
                                       /*stop_on_error=*/1) != 0);
  Picture picture(layout.size, 3);
  std::uint8_t* to = picture.bytes.data();
  for (const std::uint32_t pixel : pixels) {
    *to++ = TIFFGetR(pixel);
    *to++ = TIFFGetG(pixel);
    *to++ = TIFFGetB(pixel);
  }
  return picture;
}

/// A smaller copy of another page, or its mask.
bool is_preview(const TiffFile& file) {
  return (file.tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) !=
         0;
}

}  // namespace

DecodedImage decode_tiff(std::string_view bytes, TiffFloats floats) {
  const TiffFile file(bytes);
  TiffLayout layout(file);
  layout.floats = floats;
  check_layout(layout);
  if (is_preview(file)) {
    throw InputError(
        "the TIFF starts with a preview, as a camera's raw file does; export the picture itself");
  }
  const int orientation = file.tag<std::uint16_t>(TIFFTAG_ORIENTATION);
  DecodedImage image{.has_more_channels = layout.samples > layout.channels()};
  switch (layout.photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_RGB: image.picture = from_levels(file, layout); break;
    case PHOTOMETRIC_PALETTE: image.picture = from_palette(file, layout); break;
    case PHOTOMETRIC_YCBCR:
    case PHOTOMETRIC_SEPARATED:
      image.picture = from_other_colours(file, layout, orientation);
      image.has_more_channels = layout.samples > layout.colours();
      break;
    default:
      throw InputError("the TIFF is neither grey, RGB, a palette, YCbCr nor CMYK; save it as RGB");
  }
  image.picture = upright(std::move(image.picture), orientation);
  image.has_more_frames = TIFFReadDirectory(file.get()) != 0 && !is_preview(file);
  return image;
}

}  // namespace lamina
