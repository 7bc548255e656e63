#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Gives the values of each example, in row-major order, another shape.
struct Reshape {
  static constexpr std::string_view type = "reshape";

  Shape shape{};
};

}  // namespace lamina
