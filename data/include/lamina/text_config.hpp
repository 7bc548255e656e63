#pragma once

// Plain text for a network to continue, which docs/text.md describes.

#include <string>
#include <vector>

namespace lamina {

/// `data.text` in a config.
struct TextOptions {
  /// Of a file with no byte-order mark, as iconv names it.
  std::string encoding = "UTF-8";

  friend bool operator==(const TextOptions&, const TextOptions&) = default;
};

struct TextPreprocessing {
  /// Each is one code point in UTF-8. Their ids count from 1, and 0 stands for any other.
  std::vector<std::string> characters{};
  /// Of the training file. It holds for another file that is not UTF-8.
  std::string encoding = "UTF-8";

  friend bool operator==(const TextPreprocessing&, const TextPreprocessing&) = default;
};

}  // namespace lamina
