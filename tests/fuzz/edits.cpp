#include "tests/fuzz/edits.hpp"

#include <array>
#include <cctype>
#include <random>
#include <string_view>
#include <vector>

namespace lamina::test::fuzz {
namespace {

constexpr std::array edge_values{"0",
                                 "1",
                                 "2",
                                 "3",
                                 "7",
                                 "-1",
                                 "0.5",
                                 "255",
                                 "9999",
                                 "65536",
                                 "2147483647",
                                 "4294967296",
                                 "9223372036854775807",
                                 "1e-320",
                                 "1e38",
                                 "1e308",
                                 "-1e308",
                                 "null",
                                 "[]",
                                 ""};

bool is_in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '-';
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = ++end) {
    while (end < text.size() && is_in_word(text[end])) ++end;
    if (end > begin) words.push_back(text.substr(begin, end - begin));
  }
  return words;
}

/// Up to the next comma outside brackets, or the end of its list.
std::size_t end_of_element(std::string_view text, std::size_t at) {
  for (int depth = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (depth == 0 && (c == ',' || c == ']' || c == '}')) break;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
  }
  return at;
}

}  // namespace

std::string with_token_edited(std::string text, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto one_of = [&](const auto& choices) { return choices[random() % choices.size()]; };
  const std::vector words = words_of(text);
  if (words.empty()) return text;
  const std::string_view word = one_of(words);
  const auto at = static_cast<std::size_t>(word.data() - text.data());

  const std::size_t comma = text.find(',', at);
  if (random() % 3 == 0 && comma != std::string::npos) {
    const std::size_t size = end_of_element(text, comma + 1) - comma;
    return random() % 2 == 0 ? text.erase(comma, size)
                             : text.insert(comma, text.substr(comma, size));
  }
  const bool is_number = std::isdigit(static_cast<unsigned char>(word.back())) != 0;
  const std::string other(is_number ? std::string_view(one_of(edge_values)) : one_of(words));
  return text.replace(at, word.size(), other);
}

}  // namespace lamina::test::fuzz
