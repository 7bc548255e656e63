#include "loaders/characters.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace lamina {

Character take_character(std::string_view& text) {
  Character character;
  const utf8proc_ssize_t size = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character.point);
  character.bytes = text.substr(0, std::max<utf8proc_ssize_t>(size, 1));
  text.remove_prefix(character.bytes.size());
  return character;
}

std::string composed(std::string_view text) {
  constexpr Index longest_part = 1024;  // ordering accents takes quadratic time
  std::string result;
  while (!text.empty()) {
    std::string part(first_characters(text, longest_part));
    // Nothing joins a space, so a part may end there.
    if (const std::size_t end = part.find_last_of(" \n"); end != part.npos) part.resize(end + 1);
    text.remove_prefix(part.size());
    const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> joined(
        std::ranges::all_of(part, [](unsigned char c) { return c < 0x80; })
            ? nullptr
            : utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(part.c_str())),
        std::free);
    result += joined ? reinterpret_cast<const char*>(joined.get()) : part;
  }
  return result;
}

std::string_view first_characters(std::string_view text, Index count) {
  if (std::ssize(text) <= count) return text;
  std::string_view rest = text;
  for (; count > 0 && !rest.empty(); --count) take_character(rest);
  return text.substr(0, text.size() - rest.size());
}

}  // namespace lamina
