#pragma once

// Plain text, as the ids of its characters.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/shape.hpp>
#include <lamina/text_config.hpp>

namespace lamina {

/// The id of every character that a model does not know.
constexpr Index other_character = 0;
/// How many characters a piece for training has, unless `network.input` says.
constexpr Index usual_text_steps = 64;

/// As composed UTF-8, in which every line break is LF. The `model` may be null. Errors leave the
/// path out.
[[nodiscard]] std::string read_plain_text(const std::filesystem::path& path,
                                          const TextOptions& options,
                                          const TextPreprocessing* model);

[[nodiscard]] Index count_characters(std::string_view text);
/// The commonest come first.
[[nodiscard]] std::vector<std::string> characters_in(std::string_view text);

struct CharacterIds {
  std::vector<std::int32_t> ids{};
  /// Counts the characters that the model does not know, and names the first. Empty if there is
  /// none.
  std::string note{};
};

[[nodiscard]] CharacterIds character_ids(std::string_view text, const TextPreprocessing& model);

/// In Unicode's composed form, and with LF for CRLF and CR.
[[nodiscard]] std::string normalised_text(std::string text);

}  // namespace lamina
