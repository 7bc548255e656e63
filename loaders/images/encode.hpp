#pragma once

// Pictures of one or three channels as the content of image files.

#include <filesystem>
#include <string>
#include <vector>

#include "loaders/images/picture.hpp"

namespace lamina {

struct PngStorage {
  /// Unless it is empty, the picture's one channel holds places among these colours of 0xRRGGBB.
  std::vector<Index> palette{};
  /// The picture's one channel holds 0 and 1.
  bool has_one_bit = false;
};

[[nodiscard]] std::string encode_png(const Picture& picture, const PngStorage& storage = {});
/// Whether `encode_png` made the file, which it marks with a text chunk.
[[nodiscard]] bool is_own_png(const std::filesystem::path& file);
/// From 8 bits, for showing.
[[nodiscard]] std::string encode_jpeg(const Picture& picture);

}  // namespace lamina
