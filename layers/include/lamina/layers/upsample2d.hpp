#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

enum class UpsampleMode { nearest, bilinear };

/// Enlarges an image by whole factors.
struct Upsample2D {
  static constexpr std::string_view type = "upsample2d";

  Size2D scale = 0;
  /// `bilinear` uses half-pixel centres, and repeats the edge.
  UpsampleMode mode = UpsampleMode::nearest;
  /// For `bilinear`: the centres of the corner pixels coincide instead.
  bool align_corners = false;
};

}  // namespace lamina
