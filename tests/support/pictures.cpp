#include "tests/support/pictures.hpp"

#include <png.h>
#include <tiffio.h>
#include <webp/encode.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>

// clang-format off: jpeglib.h needs <cstdio> before it
#include <jpeglib.h>
// clang-format on

#include "tests/support/files.hpp"

namespace lamina::test {
namespace {

/// A big-endian TIFF directory with one entry.
std::vector<std::uint8_t> exif_block(int orientation) {
  return {'M',  'M',  0, 42, 0, 0, 0, 8, 0, 1,
          0x01, 0x12, 0, 3,  0, 0, 0, 1, 0, static_cast<std::uint8_t>(orientation),
          0,    0,    0, 0,  0, 0};
}

/// In little-endian order.
std::string number(Index value, int length) {
  std::string bytes;
  for (int i = 0; i < length; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

Index sample_at(const Picture& picture, Index y, Index x, Index c) {
  if (y >= picture.size.height || x >= picture.size.width) return 0;
  return picture.bit_depth == 16 ? picture.at<std::uint16_t>(y, x)[c] : picture.at(y, x)[c];
}

void set_transparent(png_structp png, png_infop info, int transparent) {
  std::vector<png_byte> alphas(transparent + 1, 255);
  alphas.back() = 0;
  png_color_16 grey{};
  grey.gray = transparent;
  const bool has_palette = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
  png_set_tRNS(png, info, has_palette ? alphas.data() : nullptr, has_palette ? transparent + 1 : 0,
               &grey);
}

int tiff_bits(const Picture& picture, const TiffOptions& options) {
  if (options.float_divisor != 0) return 32;
  return options.packed_bits != 0 ? options.packed_bits : static_cast<int>(picture.bit_depth);
}

/// One strip or tile, of one plane if there are planes.
std::string tiff_block(const Picture& picture, const TiffOptions& options, const Region& part,
                       Index plane) {
  const Index interleaved = options.has_planes ? 1 : picture.channels;
  const int bits = tiff_bits(picture, options);
  std::string bytes;
  for (Index y = part.top; y < part.top + part.size.height; ++y) {
    for (Index i = 0; i < part.size.width * interleaved; ++i) {
      const Index sample =
          sample_at(picture, y, part.left + i / interleaved, plane + i % interleaved);
      if (bits == 32) {
        bytes += number(
            std::bit_cast<std::uint32_t>(static_cast<float>(sample) / options.float_divisor), 4);
      } else if (bits >= 8) {
        bytes += number(sample, bits / 8);
      } else {
        if (i * bits % 8 == 0) bytes += '\0';
        bytes.back() = static_cast<char>(bytes.back() | sample << (8 - bits - i * bits % 8));
      }
    }
  }
  return bytes;
}

void describe_tiff_page(TIFF* tiff, const Picture& picture, const TiffOptions& options) {
  const auto set = [&](std::uint32_t tag, Index value) {
    TIFFSetField(tiff, tag, static_cast<int>(value));
  };
  set(TIFFTAG_IMAGELENGTH, picture.size.height);
  set(TIFFTAG_IMAGEWIDTH, picture.size.width);
  set(TIFFTAG_SAMPLESPERPIXEL, picture.channels);
  set(TIFFTAG_BITSPERSAMPLE, tiff_bits(picture, options));
  set(TIFFTAG_SAMPLEFORMAT, options.float_divisor != 0 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
  set(TIFFTAG_PLANARCONFIG, options.has_planes ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
  set(TIFFTAG_PHOTOMETRIC, options.photometric.value_or(
                               picture.channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB));
  set(TIFFTAG_COMPRESSION, options.compression);
  set(TIFFTAG_ORIENTATION, options.orientation);
  if (picture.channels % 2 == 0 && options.photometric != PHOTOMETRIC_SEPARATED) {
    const auto extra = static_cast<std::uint16_t>(options.extra_sample);
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &extra);
  }
  if (options.palette.empty()) return;
  std::array<std::array<std::uint16_t, 256>, 3> colours{};
  for (std::size_t i = 0; i < options.palette.size(); ++i)
    colours.at(i % 3).at(i / 3) = 257 * options.palette[i];
  set(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE);
  TIFFSetField(tiff, TIFFTAG_COLORMAP, colours[0].data(), colours[1].data(), colours[2].data());
}

void write_tiff_page(TIFF* tiff, const Picture& picture, const TiffOptions& options) {
  constexpr int side = 16;
  describe_tiff_page(tiff, picture, options);
  TIFFSetField(tiff, options.has_tiles ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, side);
  if (options.has_tiles) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, side);
  const auto [height, width] = picture.size;
  const auto write = options.has_tiles ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip;
  std::uint32_t block = 0;
  for (Index plane = 0; plane < (options.has_planes ? picture.channels : 1); ++plane) {
    for (Index top = 0; top < height; top += side) {
      const Extent size = options.has_tiles ? Extent{side, side}
                                            : Extent{std::min<Index>(side, height - top), width};
      for (Index left = 0; left < width; left += size.width) {
        std::string bytes = tiff_block(picture, options, {top, left, size}, plane);
        write(tiff, block++, bytes.data(), std::ssize(bytes));
      }
    }
  }
  TIFFWriteDirectory(tiff);
}

}  // namespace

Picture painted(Extent size, Index channels, const std::function<Index(Index, Index, Index)>& level,
                Index bit_depth) {
  Picture picture(size, channels, bit_depth);
  with_sample_type(bit_depth, [&]<class Sample>() {
    for (Index i = 0; i < size.height * size.width * channels; ++i) {
      picture.at<Sample>(0, 0)[i] =
          level(i / channels / size.width, i / channels % size.width, i % channels);
    }
  });
  return picture;
}

std::string jpeg_of(const Picture& picture, int orientation) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_height = picture.size.height;
  info.image_width = picture.size.width;
  info.input_components = static_cast<int>(picture.channels);
  info.in_color_space = picture.channels == 1   ? JCS_GRAYSCALE
                        : picture.channels == 3 ? JCS_RGB
                                                : JCS_CMYK;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  jpeg_start_compress(&info, TRUE);
  if (orientation != 0) {
    std::vector<std::uint8_t> block = exif_block(orientation);
    const std::string header("Exif\0\0", 6);
    block.insert(block.begin(), header.begin(), header.end());
    jpeg_write_marker(&info, JPEG_APP0 + 1, block.data(), block.size());
  }
  for (Index y = 0; y < picture.size.height; ++y) {
    auto* row = const_cast<JSAMPROW>(picture.at(y, 0));
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

std::string png_of(const Picture& picture, PngOptions options) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep bytes, std::size_t size) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(bytes, bytes + size);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  constexpr std::array types{PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                             PNG_COLOR_TYPE_RGBA};
  const Picture stored = with_bit_depth(picture, options.sixteen_bits ? 16 : picture.bit_depth);
  png_set_IHDR(png, info, picture.size.width, picture.size.height,
               options.packed_bits != 0 ? options.packed_bits : static_cast<int>(stored.bit_depth),
               options.palette.empty() ? types.at(picture.channels - 1) : PNG_COLOR_TYPE_PALETTE,
               options.is_interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  if (!options.palette.empty()) {
    png_set_PLTE(png, info, reinterpret_cast<png_colorp>(options.palette.data()),
                 static_cast<int>(options.palette.size() / 3));
  }
  if (options.orientation != 0) {
    std::vector<std::uint8_t> block = exif_block(options.orientation);
    png_set_eXIf_1(png, info, block.size(), block.data());
  }
  if (options.gamma != 0) png_set_gAMA(png, info, options.gamma);
  if (options.transparent) set_transparent(png, info, *options.transparent);
  png_write_info(png, info);
  png_set_packing(png);
  png_set_swap(png);
  for (int passes = png_set_interlace_handling(png); passes > 0; --passes) {
    for (Index y = 0; y < stored.size.height; ++y) png_write_row(png, stored.at(y, 0));
  }
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::string webp_of(const Picture& picture) {
  const auto width = static_cast<int>(picture.size.width);
  std::uint8_t* bytes = nullptr;
  const std::size_t size = WebPEncodeLosslessRGBA(
      picture.bytes.data(), width, static_cast<int>(picture.size.height), 4 * width, &bytes);
  std::string file(bytes, bytes + size);
  WebPFree(bytes);
  return file;
}

std::string tiff_of(const Picture& picture, const TiffOptions& options) {
  const TempFolder folder;
  TIFF* tiff = TIFFOpen((folder / "t").c_str(), options.is_big_endian ? "wb" : "wl");
  for (int page = 0; page < options.pages; ++page) {
    write_tiff_page(tiff, page == 0 ? picture : Picture({1, 1}, 1), options);
  }
  TIFFClose(tiff);
  return read_file(folder / "t");
}

std::string bmp_of(Extent size, std::string_view pixels, const BmpOptions& options) {
  const int side_bytes = options.header_bytes == 12 ? 2 : 4;
  std::string header = number(options.header_bytes, 4) + number(size.width, side_bytes) +
                       number(size.height, side_bytes) + number(1, 2) + number(options.bits, 2) +
                       number(options.compression, 4);
  header.resize(std::min(options.header_bytes, 40));
  header += options.table;
  header.resize(std::max<std::size_t>(header.size(), options.header_bytes));
  const Index start = 14 + std::ssize(header);
  return "BM" + number(start + std::ssize(pixels), 4) + number(0, 4) + number(start, 4) +
         header.append(pixels);
}

std::string gif_of(const Picture& picture, const GifOptions& options) {
  const std::string size = number(picture.size.width, 2) + number(picture.size.height, 2);
  std::string file = "GIF89a" + size + number(0x86, 3);  // with a table of 128 colours
  for (Index v = 0; v < 128; ++v) file += number(2 * v, 1) + number(v, 1) + number(255 - v, 1);
  if (options.transparent) file += "!\xf9\x04\x01" + number(0, 2) + number(*options.transparent, 2);
  for (int frame = 0; frame < options.frames; ++frame) {
    file += "," + number(0, 4) + size + number(0, 1) + "\x07";
    // The table of codes is cleared before each pixel, so every code is one byte.
    for (const std::uint8_t value : picture.bytes)
      file += "\x02\x80" + number(frame == 0 ? value : 0, 1);
    file += "\x01\x81" + number(0, 1);
  }
  return file + ";";
}

}  // namespace lamina::test
