#include <tiff.h>

#include <algorithm>

#include <catch2/catch.hpp>

#include "loaders/images/decode.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test::formats {
namespace {

using namespace std::string_literals;
using Bytes = std::vector<std::uint8_t>;
using Catch::Contains;

/// Larger than a strip or a tile, and no whole number of them.
Picture pattern(Index channels, Index bits) {
  const auto level = [&](Index y, Index x, Index c) {
    return (7919 * y + 1051 * x + 331 * c) % (1 << bits);
  };
  return painted({19, 21}, channels, level, bits == 16 ? 16 : 8);
}

Bytes decoded(const std::string& file) { return decode_image(file).picture.bytes; }

std::string refusal_of(const std::string& file) {
  return input_error_of([&] { (void)decode_image(file); });
}

Bytes stretched(Picture picture, int bits) {
  for (std::uint8_t& level : picture.bytes) level *= 255 / ((1 << bits) - 1);
  return picture.bytes;
}

TEST_CASE("a PNG gives its stored values at any depth, interlaced or not, whatever its gamma") {
  const bool is_interlaced = GENERATE(false, true);
  for (const Index channels : {1, 2, 3, 4}) {
    for (const Index bits : {8, 16}) {
      const Picture picture = pattern(channels, bits);
      CHECK(decoded(png_of(picture, {.is_interlaced = is_interlaced, .gamma = 1})) ==
            picture.bytes);
    }
  }
  for (const int bits : {1, 2, 4}) {
    CHECK(
        decoded(png_of(pattern(1, bits), {.is_interlaced = is_interlaced, .packed_bits = bits})) ==
        stretched(pattern(1, bits), bits));
  }
}

TEST_CASE("a PNG's transparent grey or palette entry becomes an alpha") {
  const Picture two = painted({1, 2}, 1, [](Index, Index x, Index) { return x; });
  CHECK(decoded(png_of(two, {.transparent = 1})) == Bytes{0, 255, 1, 0});
  CHECK(decoded(png_of(two, {.palette = {1, 2, 3, 4, 5, 6}, .packed_bits = 1, .transparent = 0})) ==
        Bytes{1, 2, 3, 0, 4, 5, 6, 255});
}

TEST_CASE("a TIFF gives its stored values from strips, tiles and planes, in either byte order") {
  const TiffOptions options{.compression = GENERATE(COMPRESSION_NONE, COMPRESSION_LZW),
                            .has_tiles = GENERATE(false, true),
                            .has_planes = GENERATE(false, true),
                            .is_big_endian = GENERATE(false, true)};
  for (const Index channels : {1, 2, 3, 4}) {
    for (const Index bits : {8, 16}) {
      CHECK(decoded(tiff_of(pattern(channels, bits), options)) == pattern(channels, bits).bytes);
    }
  }
  for (const int bits : {1, 2, 4}) {
    TiffOptions packed = options;
    packed.packed_bits = bits;
    CHECK(decoded(tiff_of(pattern(1, bits), packed)) == stretched(pattern(1, bits), bits));
  }
}

TEST_CASE("each colour model of TIFF gives what a viewer shows") {
  const auto pixel = [](const Bytes& samples) {
    return painted({1, 1}, std::ssize(samples), [&](Index, Index, Index c) { return samples[c]; });
  };
  CHECK(decoded(tiff_of(pixel({55}), {.photometric = PHOTOMETRIC_MINISWHITE})) == Bytes{200});
  CHECK(decoded(tiff_of(pixel({1}), {.packed_bits = 4, .palette = {0, 0, 0, 9, 99, 199}})) ==
        Bytes{9, 99, 199});
  CHECK(decoded(tiff_of(pixel({255, 0, 55, 0}), {.photometric = PHOTOMETRIC_SEPARATED})) ==
        Bytes{0, 255, 200});
  CHECK(decoded(tiff_of(pixel({17, 51}), {.extra_sample = EXTRASAMPLE_ASSOCALPHA})) ==
        Bytes{85, 51});
  const DecodedImage bands =
      decode_image(tiff_of(pixel({1, 2, 3, 4}), {.extra_sample = EXTRASAMPLE_UNSPECIFIED}));
  CHECK(bands.picture.bytes == Bytes{1, 2, 3});
  CHECK(bands.has_more_channels);
  std::string untagged = tiff_of(pixel({1, 2, 3, 4}));
  untagged.replace(untagged.find("\x52\1\3\0"s), 2, "\xff\xff");  // ExtraSamples becomes private
  CHECK(decoded(untagged) == Bytes{1, 2, 3, 4});
  CHECK_THAT(refusal_of(tiff_of(pixel({1, 2, 3}), {.photometric = PHOTOMETRIC_CIELAB})),
             Contains("save it as RGB"));
  CHECK(*decode_image(tiff_of(pixel({1}), {.float_divisor = 4})).picture.at<std::uint16_t>(0, 0) ==
        16384);
  CHECK_THAT(refusal_of(tiff_of(pixel({200}), {.float_divisor = 1})),
             Contains("the value 200") && Contains("from 0 to 1"));
}

TEST_CASE("a TIFF is turned upright as a PNG is, whichever way its colours are read") {
  const int orientation = GENERATE(range(1, 9));
  const Picture colour = pattern(3, 8);
  const Picture inks = painted(colour.size, 4, [&](Index y, Index x, Index c) {
    return c == 3 ? 0 : 255 - colour.at(y, x)[c];
  });
  const Bytes shown = decoded(png_of(colour, {.orientation = orientation}));
  CHECK(decoded(tiff_of(colour, {.orientation = orientation})) == shown);
  CHECK(decoded(tiff_of(
            inks, {.photometric = PHOTOMETRIC_SEPARATED, .orientation = orientation})) == shown);
}

TEST_CASE("a BMP is read with any header, depth, row order or run lengths") {
  const std::string palette = "\3\2\1\0\6\5\4\0"s;
  const auto [kind, file, colours] = GENERATE_COPY(table<std::string, std::string, Bytes>({
      {"bottom row first", bmp_of({2, 1}, "\6\5\4.\3\2\1."), {1, 2, 3, 4, 5, 6}},
      {"top row first, after a gap",
       bmp_of({-2, 1}, "\3\2\1.\6\5\4", {.table = "gap."}),
       {1, 2, 3, 4, 5, 6}},
      {"an unused fourth byte", bmp_of({1, 1}, "\3\2\1\x10", {.bits = 32}), {1, 2, 3}},
      {"an alpha in a header of 56 bytes",
       bmp_of({1, 1}, "\1\2\3\4",
              {.header_bytes = 56,
               .bits = 32,
               .compression = 3,
               .table = "\xff\0\0\0\0\xff\0\0\0\0\xff\0\0\0\0\xff"s}),
       {1, 2, 3, 4}},
      {"16 bits", bmp_of({1, 1}, "\x1f\x7c..", {.bits = 16}), {255, 0, 255}},
      {"1 bit", bmp_of({1, 2}, "\x80...", {.bits = 1, .table = palette}), {4, 5, 6, 1, 2, 3}},
      {"OS/2",
       bmp_of({1, 2}, "\x10...", {.header_bytes = 12, .bits = 4, .table = "\3\2\1\6\5\4"}),
       {4, 5, 6, 1, 2, 3}},
      {"runs of 8 bits",
       bmp_of({2, 2}, "\2\1\0\0\0\2\1\0\1\1\0\1"s, {.bits = 8, .compression = 1, .table = palette}),
       {1, 2, 3, 4, 5, 6, 4, 5, 6, 4, 5, 6}},
      {"runs of 4 bits",
       bmp_of({1, 5}, "\0\3\x10\x10\2\x01\0\1"s, {.bits = 4, .compression = 2, .table = palette}),
       {4, 5, 6, 1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6}},
  }));
  CAPTURE(kind);
  CHECK(decoded(file) == colours);
  CHECK_THAT(refusal_of(file.substr(0, file.size() - 4)), Contains("cut short"));
  CHECK_FALSE(is_image("BMI,age,weight,height\n"));
}

TEST_CASE("an animation or a file of pages gives the first, and says that there are more") {
  const Picture two = painted({1, 2}, 1, [](Index, Index x, Index) { return 5 + x; });
  for (const int count : {1, 3}) {
    const DecodedImage gif = decode_image(gif_of(two, {.transparent = 6, .frames = count}));
    CHECK(gif.picture.bytes == Bytes{10, 5, 250, 255, 0, 0, 0, 0});
    CHECK(gif.has_more_frames == (count > 1));
    const DecodedImage tiff = decode_image(tiff_of(two, {.pages = count}));
    CHECK(tiff.picture.bytes == two.bytes);
    CHECK(tiff.has_more_frames == (count > 1));
  }
}

TEST_CASE("no pixel of a file that is cut short is made up") {
  const Picture picture = pattern(1, 4);
  for (const std::string& file :
       {gif_of(picture), tiff_of(picture), png_of(picture, {.is_interlaced = true}),
        tiff_of(picture, {.compression = COMPRESSION_LZW, .has_tiles = true})}) {
    const Bytes whole = decoded(file);
    Index wrong = 0;
    for (std::size_t length = 0; length < file.size(); ++length) {
      (void)input_error_of([&] { wrong += decoded(file.substr(0, length)) == whole ? 0 : 1; });
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("a BMP, a GIF or a TIFF that claims too many pixels is refused at once") {
  std::string gif = gif_of(pattern(1, 4));
  gif.replace(6, 4, "\xff\xff\xff\xff");
  std::string tiff = tiff_of(Picture({1, 1}, 1), {.has_tiles = true});
  for (const std::string& side : {"\x42\1\3\0\1\0\0\0"s, "\x43\1\3\0\1\0\0\0"s}) {  // of a tile
    tiff.replace(tiff.find(side) + side.size(), 2, "\xf0\xff");
  }
  for (const std::string& file : {gif, tiff, bmp_of({70000, 70000}, "")}) {
    CHECK_THAT(refusal_of(file), Contains("past the limit"));
  }
}

TEST_CASE("a TIFF's samples of one bit count towards its limit as they are unpacked") {
  std::string tiff = tiff_of(Picture({1, 8}, 1), {.packed_bits = 1});
  const auto set_tag = [&](const std::string& tag, const std::string& value) {
    const std::string entry = tag + "\x03\0\x01\0\0\0"s;
    tiff.replace(tiff.find(entry) + entry.size(), 2, value);
  };
  set_tag("\0\x01"s, "\xf0\xff");   // the width
  set_tag("\x15\x01", "\xf0\xff");  // the samples of a pixel
  CHECK_THAT(refusal_of(tiff), Contains("past the limit of 2"));
}

TEST_CASE("HEIC and AVIF are known by their content, and get a way to convert them") {
  for (const auto& [brand, name] :
       {std::pair{"heic", "HEIC"}, {"mif1", "HEIC"}, {"avif", "AVIF"}}) {
    const std::string file = "\0\0\0\x18"s + "ftyp" + brand + std::string(12, '\0');
    CHECK(is_image(file));
    CHECK_THAT(refusal_of(file), Contains(name) && Contains("heif-convert"));
  }
  CHECK_FALSE(is_image("\0\0\0\x18"s + "ftypmp42" + std::string(12, '\0')));
}

}  // namespace
}  // namespace lamina::test::formats
