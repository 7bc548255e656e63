#pragma once

// The code points of UTF-8 text.

#include <cstdint>
#include <string>
#include <string_view>

#include <lamina/shape.hpp>

namespace lamina {

struct Character {
  /// It is -1 for a byte that is not UTF-8.
  std::int32_t point = -1;
  std::string_view bytes{};
};

/// Off the front of a text that is not empty.
Character take_character(std::string_view& text);

/// In Unicode's composed form, in which a letter and its accent are one character if they can be.
[[nodiscard]] std::string composed(std::string_view text);

/// All of the text, if it has no more than `count`.
[[nodiscard]] std::string_view first_characters(std::string_view text, Index count);

}  // namespace lamina
