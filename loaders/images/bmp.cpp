// stb unpacks the pixels. It misreads the older headers and short palettes, and refuses gaps and
// run lengths, so each file is first laid out again in the one form that it reads well.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

constexpr std::size_t bmp_file_header_bytes = 14;

enum class BmpCompression : std::uint32_t { none, runs_of_8_bits, runs_of_4_bits, bit_fields };

struct Bmp {
  Extent size{};
  bool is_top_down = false;
  Index bits = 0;
  BmpCompression compression = BmpCompression::none;
  /// Where red, green, blue and alpha lie in a pixel of 16 or 32 bits.
  std::array<std::uint32_t, 4> masks{};
  /// Blue, green and red, in entries of 3 or 4 bytes.
  std::string_view palette{};
  std::size_t entry_bytes = 4;
  std::string_view pixels{};

  [[nodiscard]] Index row_bytes() const { return round_up(size.width * bits, 32) / 8; }
};

[[noreturn]] void fail_as_damaged_bmp() { throw InputError("the BMP is damaged or cut short"); }

/// Without bit fields, the fourth byte of a pixel is unused, and no alpha.
std::array<std::uint32_t, 4> bmp_masks(std::string_view bytes, const Bmp& bmp,
                                       std::size_t header_bytes) {
  if (bmp.bits != 16 && bmp.bits != 32) return {};
  if (bmp.compression == BmpCompression::bit_fields) {
    const auto mask = [&](std::size_t i) { return little_endian(bytes, 54 + 4 * i, 4); };
    return {mask(0), mask(1), mask(2), header_bytes >= 56 ? mask(3) : 0};
  }
  if (bmp.bits == 16) return {0x7c00, 0x3e0, 0x1f, 0};
  return {0xff0000, 0xff00, 0xff, 0};
}

Bmp parse_bmp(std::string_view bytes) {
  const std::size_t start = little_endian(bytes, 10, 4);
  const std::size_t header_bytes = little_endian(bytes, 14, 4);
  const std::size_t palette_start = bmp_file_header_bytes + header_bytes;
  if (start < palette_start || start > bytes.size()) fail_as_damaged_bmp();
  Bmp bmp{.palette = bytes.substr(palette_start, start - palette_start),
          .pixels = bytes.substr(start)};
  if (header_bytes == 12) {  // that of OS/2
    bmp.size = {little_endian(bytes, 20, 2), little_endian(bytes, 18, 2)};
    bmp.bits = little_endian(bytes, 24, 2);
    bmp.entry_bytes = 3;
  } else {
    const Index height = static_cast<std::int32_t>(little_endian(bytes, 22, 4));
    bmp.size = {std::abs(height), little_endian(bytes, 18, 4)};
    bmp.is_top_down = height < 0;
    bmp.bits = little_endian(bytes, 28, 2);
    bmp.compression = BmpCompression{little_endian(bytes, 30, 4)};
  }
  bmp.masks = bmp_masks(bytes, bmp, header_bytes);
  return bmp;
}

void check_bmp(const Bmp& bmp) {
  if (bmp.size.height == 0 || bmp.size.width == 0) fail_as_damaged_bmp();
  if (bmp.bits <= 8 && bmp.palette.size() < bmp.entry_bytes) fail_as_damaged_bmp();
  check_pixel_count(bmp.size);
  const bool may_have_fields = bmp.bits == 16 || bmp.bits == 32;
  if (bmp.compression >
          (may_have_fields ? BmpCompression::bit_fields : BmpCompression::runs_of_4_bits) ||
      std::ranges::count(std::array{1, 4, 8, 16, 24, 32}, bmp.bits) == 0) {
    throw InputError(
        fmt::format("a BMP of {} bits with the compression {} is unsupported; save it as PNG",
                    bmp.bits, static_cast<std::uint32_t>(bmp.compression)));
  }
}

/// Rows of a byte for each pixel. Pixels that the runs pass over take the palette's first colour.
std::string expand_runs(const Bmp& bmp) {
  enum Escape { end_of_row, end_of_picture, move };
  const Index per_byte = bmp.compression == BmpCompression::runs_of_4_bits ? 2 : 1;
  const Index row_bytes = round_up(bmp.size.width, 4);
  std::string rows(row_bytes * bmp.size.height, '\0');
  Index at = 0;
  Index x = 0;
  Index y = 0;
  const auto byte_at = [&](Index place) -> Index {
    if (place >= std::ssize(bmp.pixels)) fail_as_damaged_bmp();
    return static_cast<std::uint8_t>(bmp.pixels[place]);
  };
  const auto put = [&](Index byte, Index i) {
    const Index half = i % 2 == 0 ? byte / 16 : byte % 16;
    if (x < bmp.size.width)
      rows[y * row_bytes + x++] = static_cast<char>(per_byte == 1 ? byte : half);
  };
  while (y < bmp.size.height) {
    const Index count = byte_at(at++);
    const Index value = byte_at(at++);
    if (count > 0) {
      for (Index i = 0; i < count; ++i) put(value, i);
    } else if (value == end_of_row) {
      x = 0;
      ++y;
    } else if (value == end_of_picture) {
      break;
    } else if (value == move) {
      x += byte_at(at++);
      y += byte_at(at++);
    } else {
      for (Index i = 0; i < value; ++i) put(byte_at(at + i / per_byte), i);
      at += round_up(ceil_div(value, per_byte), 2);
    }
  }
  return rows;
}

/// The header of version 4, a palette of 256 colours if the pixels need one, and then the pixels.
std::string in_plain_form(const Bmp& bmp) {
  constexpr std::size_t header_bytes = 108;
  constexpr std::size_t palette_start = bmp_file_header_bytes + header_bytes;
  const std::size_t colours = bmp.bits <= 8 ? 256 : 0;
  std::string file = "BM";
  file.resize(palette_start + 4 * colours);
  const auto put = [&](std::size_t at, std::uint32_t value) {
    for (std::size_t i = 0; i < 4; ++i) file[at + i] = static_cast<char>(value >> (8 * i));
  };
  put(10, file.size());
  put(14, header_bytes);
  put(18, bmp.size.width);
  put(22, bmp.is_top_down ? -bmp.size.height : bmp.size.height);
  put(26, 1);  // planes
  put(28, bmp.bits);
  if (bmp.bits == 16 || bmp.bits == 32)
    put(30, static_cast<std::uint32_t>(BmpCompression::bit_fields));
  for (std::size_t i = 0; i < bmp.masks.size(); ++i) put(54 + 4 * i, bmp.masks[i]);
  for (std::size_t i = 0; i < colours; ++i) {
    put(palette_start + 4 * i, little_endian(bmp.palette, bmp.entry_bytes * i, 3));
  }
  return file.append(bmp.pixels);
}

}  // namespace

DecodedImage decode_bmp(std::string_view bytes) {
  Bmp bmp = parse_bmp(bytes);
  check_bmp(bmp);
  std::string expanded;
  if (bmp.compression == BmpCompression::runs_of_8_bits ||
      bmp.compression == BmpCompression::runs_of_4_bits) {
    expanded = expand_runs(bmp);
    bmp.pixels = expanded;
    bmp.bits = 8;
    bmp.masks = {};
  }
  // Some writers leave out the padding of the last row.
  const Index needed =
      (bmp.size.height - 1) * bmp.row_bytes() + ceil_div(bmp.size.width * bmp.bits, 8);
  if (std::ssize(bmp.pixels) < needed) fail_as_damaged_bmp();
  return {decode_with_stb("BMP", in_plain_form(bmp), bmp.masks[3] == 0 ? 3 : 4)};
}

}  // namespace lamina
