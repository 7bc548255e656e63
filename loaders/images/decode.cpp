#include "loaders/images/decode.hpp"

#include <fmt/core.h>
#include <libexif/exif-data.h>

#include <memory>
#include <new>

#include <lamina/error.hpp>
#include "core/files.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

bool is_jpeg(std::string_view start) { return start.starts_with("\xff\xd8\xff"); }
bool is_png(std::string_view start) { return start.starts_with("\x89PNG"); }
bool is_webp(std::string_view start) {
  return start.size() >= 12 && start.starts_with("RIFF") && start.substr(8, 4) == "WEBP";
}

}  // namespace

bool is_image(std::string_view start) { return is_jpeg(start) || is_png(start) || is_webp(start); }

std::string read_image_file(const std::filesystem::path& path) {
  InputFile file(path);
  const std::uint64_t size = file.size();
  if (size > limits::image_bytes) {
    throw InputError(fmt::format("it is past the limit of {} for an image; save it smaller",
                                 format_bytes(limits::image_bytes)));
  }
  std::string bytes(size, '\0');
  file.read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

Picture decode_image(std::string_view bytes, Index enough_side) try {
  if (is_jpeg(bytes)) return decode_jpeg(bytes, enough_side);
  if (is_png(bytes)) return decode_png(bytes);
  if (is_webp(bytes)) return decode_webp(bytes);
  throw InputError(bytes.empty() ? "the file is empty"
                                 : "it is not a JPEG, PNG or WebP image; convert it to one");
} catch (const std::bad_alloc&) {
  // Not an InputError: whether an image is skipped must not depend on free memory.
  throw Error("out of memory while decoding an image; save the largest ones smaller");
}

void check_pixel_count(Extent size) {
  // A division, because the product of a caller's sizes may overflow.
  if (size.height == 0 || size.width <= limits::image_pixels / size.height) return;
  throw InputError(fmt::format("{} x {} is past the limit of {} pixels; save it smaller",
                               size.width, size.height, limits::image_pixels));
}

int exif_orientation(std::string_view block) {
  if (block.empty()) return 1;
  std::string whole(block.starts_with(exif_header) ? "" : exif_header);
  whole += block;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(whole.data()), whole.size()),
      exif_data_unref);
  if (!exif) throw std::bad_alloc();
  // The first directory alone: the second describes the thumbnail.
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

}  // namespace lamina
