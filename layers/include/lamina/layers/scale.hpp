#pragma once

#include <string_view>

namespace lamina {

/// Multiplies each channel by a learned factor.
struct ScaleLayer {
  static constexpr std::string_view type = "scale";

  double initial = 1;
};

}  // namespace lamina
