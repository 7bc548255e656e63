#include "loaders/text/plain_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/encoding.hpp"
#include "core/files.hpp"
#include "core/interruption.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/characters.hpp"
#include "loaders/names.hpp"

namespace lamina {

std::string normalised_text(std::string text) {
  std::size_t kept = 0;
  char before = '\0';
  for (const char byte : text) {
    if (byte != '\n' || before != '\r') text[kept++] = byte == '\r' ? '\n' : byte;
    before = byte;
  }
  text.resize(kept);
  return composed(text);
}

std::string read_plain_text(const std::filesystem::path& path, const TextOptions& options,
                            const TextPreprocessing* model) {
  InputFile file(path);
  if (file.size() > limits::text_bytes) {
    throw InputError(fmt::format("it is past the limit of {} for a text; give a part of it",
                                 format_bytes(limits::text_bytes)));
  }
  const std::string bytes = file.read_up_to(limits::text_bytes);
  const bool is_like_training = model != nullptr && options == TextOptions{} && !is_utf8(bytes);
  std::string text =
      to_utf8(bytes, is_like_training ? model->encoding : options.encoding,
              "save it as UTF-8, or set data.text.encoding to its encoding, such as windows-1252");
  if (text.find('\0') != std::string::npos) {
    throw InputError(
        "it holds zero bytes, so it is not text, or is UTF-16 with no byte-order mark; save it as "
        "UTF-8");
  }
  text = normalised_text(std::move(text));
  if (count_characters(text) < 2) throw InputError("it has no text to continue; give a longer one");
  return text;
}

Index count_characters(std::string_view text) {
  Index count = 0;
  for (; !text.empty(); ++count) take_character(text);
  return count;
}

std::vector<std::string> characters_in(std::string_view text) {
  std::unordered_map<std::string_view, Index> counts;
  while (!text.empty()) ++counts[take_character(text).bytes];
  std::vector<std::string> characters;
  characters.reserve(counts.size());
  for (const auto& item : counts) characters.emplace_back(item.first);
  std::ranges::sort(characters, {}, [&](std::string_view character) {
    return std::pair(-counts[character], character);
  });
  return characters;
}

CharacterIds character_ids(std::string_view text, const TextPreprocessing& model) {
  std::unordered_map<std::string_view, std::int32_t> known;
  std::int32_t id = other_character;
  for (const std::string& character : model.characters) known.emplace(character, ++id);
  CharacterIds result;
  Index unknown = 0;
  std::string first;
  while (!text.empty()) {
    if (result.ids.size() % 4096 == 0) allow_interruption();
    const Character character = take_character(text);
    const auto found = known.find(character.bytes);
    result.ids.push_back(found == known.end() ? other_character : found->second);
    if (found != known.end() || unknown++ > 0) continue;
    first = character.point < 0
                ? "a byte that is not UTF-8"
                : fmt::format("{} (U+{:04X})", in_quotes(character.bytes), character.point);
  }
  if (unknown > 0) {
    result.note = fmt::format(
        "characters that the model does not know, all taken as one: {}; the first is {}", unknown,
        first);
  }
  return result;
}

}  // namespace lamina
