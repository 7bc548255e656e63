#pragma once

// Free text in any script, as a bag of tokens.

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "loaders/tables/sheet.hpp"

namespace lamina {

/// Its words and its signs, in Unicode's caseless form. In a script that has no spaces, each
/// character counts as a word.
[[nodiscard]] std::vector<std::string> words_of(std::string_view text);

/// The commonest words and pairs of words among those that occur in several of the `rows`.
[[nodiscard]] TextEncoding learn_tokens(const Sheet& sheet, Index column,
                                        const std::vector<Index>& rows);

struct WeightedToken {
  std::uint32_t id = 0;
  float weight = 0;
};

/// Weighs a text's known tokens by TF-IDF, to a length of 1. It refers to the encoding.
class TokenWeigher {
 public:
  explicit TokenWeigher(const TextEncoding& encoding);

  /// In rising order of their ids.
  [[nodiscard]] std::vector<WeightedToken> weigh(std::string_view text) const;

 private:
  const TextEncoding& encoding_;
  std::unordered_map<std::string_view, std::uint32_t> ids_;
};

}  // namespace lamina
