// libpng's simplified interface applies gamma, and garbles interlaced files of 16 bits. This is the
// full one.

#include <fmt/core.h>
#include <png.h>

#include <array>
#include <bit>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include <lamina/error.hpp>
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

png_uint_32 png_number(std::string_view bytes) {
  return bytes.size() < 4 ? 0 : png_get_uint_32(reinterpret_cast<png_const_bytep>(bytes.data()));
}

/// Empty if there is none. It finds those after the pixels too, where libpng is never taken. Each
/// chunk is a length, a type, data and a checksum.
std::string_view png_chunk(std::string_view bytes, std::string_view type) {
  for (std::size_t at = 8; at + 12 <= bytes.size();) {
    const std::size_t length = png_number(bytes.substr(at));
    if (bytes.substr(at + 4, 4) == type) return bytes.substr(at + 8, length);
    at += 12 + length;
  }
  return {};
}

bool has_own_gamma(std::string_view bytes) {
  constexpr double of_srgb = 45'455;
  const png_uint_32 gamma = png_number(png_chunk(bytes, "gAMA"));
  return gamma != 0 && std::abs(gamma / of_srgb - 1) > 0.05 && png_chunk(bytes, "sRGB").empty();
}

class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : unread_(bytes) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, ignore_warning);
    info_ = png_create_info_struct(png_);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage read(bool as_stored) {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, supply);
      png_set_benign_errors(png_, 1);
      // Text and profiles would be inflated for nothing. This keeps tRNS alone.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    const Extent size{png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    check_pixel_count(size);
    StoredImage image{.palette = as_stored ? palette() : std::vector<Index>{},
                      .has_one_bit = png_get_bit_depth(png_, info_) == 1};
    int passes = 0;
    guarded([&] {
      if (!as_stored) {
        png_set_expand(png_);  // palettes, greys of under 8 bits, and tRNS
      } else if (image.palette.empty()) {
        png_set_expand_gray_1_2_4_to_8(png_);
      } else {
        png_set_packing(png_);
      }
      if constexpr (std::endian::native == std::endian::little) png_set_swap(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    Picture& picture = image.picture;
    picture = Picture(size, png_get_channels(png_, info_), png_get_bit_depth(png_, info_));
    guarded([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (Index row = 0; row < size.height; ++row)
          png_read_row(png_, picture.at(row, 0), nullptr);
      }
    });
    return image;
  }

 private:
  [[nodiscard]] std::vector<Index> palette() const {
    png_colorp colours = nullptr;
    int count = 0;
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) {
      png_get_PLTE(png_, info_, &colours, &count);
    }
    std::vector<Index> numbers(count);
    for (int i = 0; i < count; ++i) {
      numbers[i] = (colours[i].red * 256 + colours[i].green) * 256 + colours[i].blue;
    }
    return numbers;
  }

  /// libpng reports an error by a long jump, so `calls` must own nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      throw InputError(fmt::format("the PNG is damaged ({})", message_.data()));
    }
    calls();
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  static void supply(png_structp png, png_bytep to, std::size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    std::memcpy(to, unread.data(), count);
    unread.remove_prefix(count);
  }

  std::string_view unread_;
  std::array<char, 200> message_{};
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

}  // namespace

DecodedImage decode_png(std::string_view bytes) {
  const int orientation = exif_orientation(png_chunk(bytes, "eXIf"));
  return {.picture = upright(PngReader(bytes).read(/*as_stored=*/false).picture, orientation),
          .has_more_frames = png_number(png_chunk(bytes, "acTL")) > 1,
          .has_own_gamma = has_own_gamma(bytes),
          .orientation = orientation};
}

StoredImage decode_png_as_stored(std::string_view bytes) {
  StoredImage image = PngReader(bytes).read(/*as_stored=*/true);
  image.picture = upright(std::move(image.picture), exif_orientation(png_chunk(bytes, "eXIf")));
  return image;
}

}  // namespace lamina
