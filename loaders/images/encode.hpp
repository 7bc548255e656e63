#pragma once

// Pictures of one or three channels as the content of image files.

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
/// From 8 bits, for showing.
[[nodiscard]] std::string encode_jpeg(const Picture& picture);

}  // namespace lamina
