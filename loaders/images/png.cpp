#include <fmt/core.h>
#include <png.h>

#include <memory>

#include <lamina/error.hpp>
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

/// libpng's simple interface does not give chunks. Each is a length, a type, data and a checksum.
std::string_view exif_chunk(std::string_view bytes) {
  for (std::size_t at = 8; at + 12 <= bytes.size();) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&bytes[at]));
    if (bytes.substr(at + 4, 4) == "eXIf") return bytes.substr(at + 8, length);
    at += 12 + length;
  }
  return {};
}

}  // namespace

Picture decode_png(std::string_view bytes) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, void (*)(png_imagep)> release(&png, png_image_free);
  const auto check = [&](int succeeded) {
    if (succeeded == 0) throw InputError(fmt::format("the PNG is damaged ({})", png.message));
  };
  check(png_image_begin_read_from_memory(&png, bytes.data(), bytes.size()));
  const Extent size{png.height, png.width};
  check_pixel_count(size);
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // else 16 bits are taken as linear light, and brightened
  png.format &= PNG_FORMAT_FLAG_COLOR | PNG_FORMAT_FLAG_ALPHA;
  Picture picture(size, PNG_IMAGE_PIXEL_CHANNELS(png.format));
  check(png_image_finish_read(&png, nullptr, picture.bytes.data(), 0, nullptr));
  if ((png.format & PNG_FORMAT_FLAG_ALPHA) != 0) picture = over_white(picture);
  return upright(std::move(picture), exif_orientation(exif_chunk(bytes)));
}

}  // namespace lamina
