#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// `reflect` mirrors the image about its edge pixels, and `replicate` repeats those.
enum class PadMode { zeros, reflect, replicate };

/// Adds rows and columns around an image.
struct Pad2D {
  static constexpr std::string_view type = "pad2d";

  Margins padding = 0;
  PadMode mode = PadMode::zeros;
};

}  // namespace lamina
