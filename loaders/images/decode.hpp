#pragma once

// Image files as upright pictures, with the values that they store: no gamma or colour profile.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/limits.hpp"
#include "loaders/images/picture.hpp"

namespace lamina {

/// Enough of a file's start to tell its format.
constexpr std::size_t image_signature_bytes = 18;

/// Whether a file that starts so is an image, if only in a format that cannot be read.
[[nodiscard]] bool is_image(std::string_view start);

struct DecodedImage {
  /// At the file's own depth, and with its alpha.
  Picture picture{};
  /// What the file holds beyond the picture: frames or pages, and channels that are no alpha.
  bool has_more_frames = false;
  bool has_more_channels = false;
  /// Whether it names a gamma that is not that of sRGB.
  bool has_own_gamma = false;
  /// Of a JPEG or a PNG: the EXIF orientation that has been applied.
  int orientation = 1;
  /// Of a JPEG, which may have been shrunk: its upright size in the file.
  std::optional<Extent> full_size{};
};

/// A JPEG may come out smaller, which is much faster.
struct Shrinking {
  /// No side falls below this.
  Index enough_side = limits::image_pixels;
  /// Whether it may be stretched, by under half a per cent, to shrink further.
  bool may_stretch = true;
};

// These throw an InputError that leaves the path out.

[[nodiscard]] std::string read_image_file(const std::filesystem::path& path);
[[nodiscard]] DecodedImage decode_image(std::string_view bytes, Shrinking shrinking = {});

}  // namespace lamina
