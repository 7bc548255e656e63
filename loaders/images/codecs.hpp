#pragma once

// The decoders behind `decode_image`, and what they share.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "loaders/images/decode.hpp"

namespace lamina {

[[nodiscard]] inline bool is_jpeg(std::string_view start) {
  return start.starts_with("\xff\xd8\xff");
}
[[nodiscard]] inline bool is_png(std::string_view start) { return start.starts_with("\x89PNG"); }
[[nodiscard]] bool is_tiff(std::string_view start);

[[nodiscard]] DecodedImage decode_jpeg(std::string_view bytes, Shrinking shrinking);
[[nodiscard]] DecodedImage decode_png(std::string_view bytes);
[[nodiscard]] DecodedImage decode_webp(std::string_view bytes);
/// What floating-point samples stand for: light from 0 to 1, or whole numbers that stay as they
/// are.
enum class TiffFloats { light, class_ids };
[[nodiscard]] DecodedImage decode_tiff(std::string_view bytes,
                                       TiffFloats floats = TiffFloats::light);
[[nodiscard]] DecodedImage decode_bmp(std::string_view bytes);
[[nodiscard]] DecodedImage decode_gif(std::string_view bytes);

struct StoredImage {
  Picture picture{};
  /// Unless it is empty, the picture holds places among these colours of 0xRRGGBB.
  std::vector<Index> palette{};
  /// Its samples, which are now 0 and 255, had one bit each.
  bool has_one_bit = false;
};
/// For a mask: it leaves a palette unapplied, and makes no alpha of a transparent value.
[[nodiscard]] StoredImage decode_png_as_stored(std::string_view bytes);

/// A BMP or a GIF that has been checked, as 3 or 4 channels. stb makes up what a short file lacks.
[[nodiscard]] Picture decode_with_stb(std::string_view format, std::string_view bytes,
                                      int channels);

/// An unsigned number of up to 4 bytes. Those past the end count as 0.
[[nodiscard]] std::uint32_t little_endian(std::string_view bytes, std::size_t at,
                                          std::size_t length);

/// Throws InputError past the limit. It comes before anything is allocated.
void check_pixel_count(Extent size);

/// From an EXIF block, with or without its "Exif" header. 1 if it gives none.
[[nodiscard]] int exif_orientation(std::string_view block);

constexpr std::string_view exif_header{"Exif\0\0", 6};

}  // namespace lamina
