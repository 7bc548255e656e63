#include "loaders/images/decode.hpp"

#include <fmt/core.h>
#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include <lamina/error.hpp>
#include "core/files.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

bool is_webp(std::string_view start) {
  return start.size() >= 12 && start.starts_with("RIFF") && start.substr(8, 4) == "WEBP";
}
bool is_gif(std::string_view start) {
  return start.starts_with("GIF87a") || start.starts_with("GIF89a");
}

/// A table may start with "BM" too, so the length of the header must be one that exists.
bool is_bmp(std::string_view start) {
  constexpr std::array<std::uint32_t, 7> header_lengths{12, 40, 52, 56, 64, 108, 124};
  return start.starts_with("BM") && start.size() >= image_signature_bytes &&
         std::ranges::count(header_lengths, little_endian(start, 14, 4)) > 0;
}

/// "HEIC" or "AVIF", by the brand of the container that they share with videos, or else empty.
std::string_view heif_format(std::string_view start) {
  if (start.size() < 12 || start.substr(4, 4) != "ftyp") return {};
  const std::string_view brand = start.substr(8, 4);
  if (brand.starts_with("avi")) return "AVIF";
  if (brand.starts_with("hei") || brand.starts_with("hev")) return "HEIC";
  return brand == "mif1" || brand == "msf1" ? "HEIC or AVIF" : "";
}

[[noreturn]] void refuse_format(std::string_view bytes) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (const std::string_view format = heif_format(bytes); !format.empty()) {
    throw InputError(
        fmt::format("it is {}, which Lamina does not read; convert it to JPEG or PNG, as with "
                    "\"heif-convert IN OUT.jpg\" or ImageMagick's \"mogrify -format jpg FILE...\"",
                    format));
  }
  throw InputError("it is not a JPEG, PNG, WebP, TIFF, BMP or GIF image; convert it to one");
}

}  // namespace

bool is_image(std::string_view start) {
  return is_jpeg(start) || is_png(start) || is_webp(start) || is_tiff(start) || is_bmp(start) ||
         is_gif(start) || !heif_format(start).empty();
}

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

bool is_tiff(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::array classic_and_big{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv};
  return std::ranges::count(classic_and_big, start.substr(0, 4)) > 0;
}

DecodedImage decode_image(std::string_view bytes, Shrinking shrinking) try {
  if (is_jpeg(bytes)) return decode_jpeg(bytes, shrinking);
  if (is_png(bytes)) return decode_png(bytes);
  if (is_webp(bytes)) return decode_webp(bytes);
  if (is_tiff(bytes)) return decode_tiff(bytes);
  if (is_bmp(bytes)) return decode_bmp(bytes);
  if (is_gif(bytes)) return decode_gif(bytes);
  refuse_format(bytes);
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

std::uint32_t little_endian(std::string_view bytes, std::size_t at, std::size_t length) {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < length && at + i < bytes.size(); ++i) {
    value |= std::uint32_t{static_cast<std::uint8_t>(bytes[at + i])} << (8 * i);
  }
  return value;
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
