#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Puts the rows of a learned weight of [count, channels] before the steps of a sequence.
struct ClassToken {
  static constexpr std::string_view type = "class_token";

  Index count = 1;
};

}  // namespace lamina
