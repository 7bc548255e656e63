#pragma once

// The decoders behind `decode_image`, and what they share.

#include <cstdint>
#include <span>
#include <string_view>

#include "loaders/images/picture.hpp"

namespace lamina {

[[nodiscard]] Picture decode_jpeg(std::string_view bytes, Index enough_side);
[[nodiscard]] Picture decode_png(std::string_view bytes);
[[nodiscard]] Picture decode_webp(std::string_view bytes);

/// Throws InputError past the limit. It comes before anything is allocated.
void check_pixel_count(Extent size);

/// From an EXIF block, with or without its "Exif" header. 1 if it gives none.
[[nodiscard]] int exif_orientation(std::string_view block);

constexpr std::string_view exif_header{"Exif\0\0", 6};

}  // namespace lamina
