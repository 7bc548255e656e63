#pragma once

#include <string_view>

namespace lamina {

/// Adds row t of a weight of [T, channels] to step t.
struct PositionEmbedding {
  static constexpr std::string_view type = "position_embedding";
};

}  // namespace lamina
