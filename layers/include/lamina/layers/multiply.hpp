#pragma once

#include <string_view>

namespace lamina {

/// The product of two inputs. They have one shape, or the second is [C] or [C, 1, 1], and then
/// serves every position of the first.
struct Multiply {
  static constexpr std::string_view type = "multiply";
};

}  // namespace lamina
