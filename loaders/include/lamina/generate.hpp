#pragma once

// Text from a model that is trained on plain text. Link lamina::loaders. See docs/text.md.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <lamina/network.hpp>

namespace lamina {

struct GenerateOptions {
  /// In UTF-8. If it is empty, the text starts as after a line break.
  std::string prompt{};
  /// In characters, without the prompt.
  Index length = 500;
  /// At 1, each character is as likely as the model says. Less is more cautious, and 0 always takes
  /// the likeliest.
  double temperature = 0.8;
  std::uint64_t seed = 0;
  /// Hears each character as it is made. An exception from it ends the call.
  std::function<void(std::string_view character)> on_character{};
  /// Hears of characters in the prompt that the model does not know.
  std::function<void(const std::string& warning)> on_warning{};
};

/// What follows the prompt, in UTF-8. Many threads may call it at once, with the same model.
[[nodiscard]] std::string generate(const MultiLayerNetwork& model,
                                   const GenerateOptions& options = {});

}  // namespace lamina
