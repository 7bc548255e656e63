#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Cuts rows and columns off an image.
struct Crop2D {
  static constexpr std::string_view type = "crop2d";

  Margins cropping = 0;
};

}  // namespace lamina
