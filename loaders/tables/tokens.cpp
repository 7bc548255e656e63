#include "loaders/tables/tokens.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "loaders/characters.hpp"
#include "loaders/names.hpp"

namespace lamina {
namespace {

enum class CharacterRole {
  space,
  letter,
  /// An accent or a joiner, which belongs to the character before it.
  mark,
  word
};

/// Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese.
bool is_written_without_spaces(std::int32_t point) {
  constexpr std::pair<std::int32_t, std::int32_t> blocks[] = {{0x0e00, 0x109f}, {0x1780, 0x17ff},
                                                              {0x2e80, 0x9fff}, {0xf900, 0xfaff},
                                                              {0xff66, 0xff9f}, {0x20000, 0x3ffff}};
  return std::ranges::any_of(
      blocks, [&](const auto& block) { return point >= block.first && point <= block.second; });
}

CharacterRole role_of(std::int32_t point) {
  constexpr std::int32_t zero_width_space = 0x200b;
  if (point < 0 || point == zero_width_space) return CharacterRole::space;
  const std::string_view category = utf8proc_category_string(point);
  if (category[0] == 'Z' || category == "Cc") return CharacterRole::space;
  if (category[0] == 'M' || category == "Cf") return CharacterRole::mark;
  const bool is_letter = category[0] == 'L' || category[0] == 'N';
  return is_letter && !is_written_without_spaces(point) ? CharacterRole::letter
                                                        : CharacterRole::word;
}

/// Its words, and each pair of neighbours.
std::vector<std::string> tokens_of(std::string_view text, Index most_characters) {
  std::vector<std::string> tokens = words_of(first_characters(text, most_characters));
  const std::size_t words = tokens.size();
  tokens.reserve(2 * words);
  for (std::size_t i = 1; i < words; ++i) tokens.push_back(tokens[i - 1] + ' ' + tokens[i]);
  return tokens;
}

using TokenCounts = std::unordered_map<std::string, Index>;

/// Keeps the memory of counting bounded, by forgetting the rarest tokens.
void thin_out(TokenCounts& counts) {
  constexpr std::size_t most = 2'000'000;
  if (counts.size() <= most) return;
  for (Index rare = 1; counts.size() > most / 2; ++rare) {
    std::erase_if(counts, [&](const auto& item) { return item.second <= rare; });
  }
}

}  // namespace

std::vector<std::string> words_of(std::string_view text) {
  constexpr Index longest_word = 24;
  std::vector<std::string> words;
  CharacterRole before = CharacterRole::space;
  while (!text.empty()) {
    const Character character = take_character(text);
    const CharacterRole role = role_of(character.point);
    if (role == CharacterRole::word || (role == CharacterRole::letter && before != role)) {
      words.emplace_back();
    }
    if (role != CharacterRole::mark) before = role;
    if (before != CharacterRole::space) words.back() += character.bytes;
  }
  for (std::string& word : words) {
    word.resize(first_characters(word, longest_word).size());
    const bool is_ascii = std::ranges::all_of(word, [](unsigned char c) { return c < 0x80; });
    word = is_ascii ? lower_case(word) : caseless(word);
    if (word == "’") word = "'";
  }
  return words;
}

TextEncoding learn_tokens(const Sheet& sheet, Index column, const std::vector<Index>& rows) {
  TextEncoding encoding{.rows = std::ssize(rows), .length = sheet.rules().text_length};
  TokenCounts counts;
  for (const Index row : rows) {
    if (sheet.is_empty(row, column)) continue;
    std::vector<std::string> tokens = tokens_of(sheet.text(row, column), encoding.length);
    std::ranges::sort(tokens);
    tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
    for (std::string& token : tokens) ++counts[std::move(token)];
    thin_out(counts);
  }
  std::vector<std::pair<Index, std::string_view>> ranked;
  for (const auto& [token, count] : counts) {
    if (count > 1) ranked.emplace_back(-count, token);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(std::ssize(ranked), sheet.rules().most_tokens));
  for (const auto& [negated_count, token] : ranked) {
    encoding.tokens.emplace_back(token);
    encoding.counts.push_back(-negated_count);
  }
  return encoding;
}

TokenWeigher::TokenWeigher(const TextEncoding& encoding) : encoding_(encoding) {
  ids_.reserve(encoding.tokens.size());
  for (std::uint32_t id = 0; id < encoding.tokens.size(); ++id) ids_[encoding.tokens[id]] = id;
}

std::vector<WeightedToken> TokenWeigher::weigh(std::string_view text) const {
  std::map<std::uint32_t, double> weights;
  for (const std::string& token : tokens_of(text, encoding_.length)) {
    if (const auto found = ids_.find(token); found != ids_.end()) ++weights[found->second];
  }
  double squares = 0;
  for (auto& [id, weight] : weights) {
    const double rarity =
        static_cast<double>(1 + encoding_.rows) / static_cast<double>(1 + encoding_.counts[id]);
    weight = (1 + std::log(weight)) * (1 + std::log(rarity));
    squares += weight * weight;
  }
  std::vector<WeightedToken> tokens;
  tokens.reserve(weights.size());
  for (const auto& [id, weight] : weights) {
    tokens.push_back({id, static_cast<float>(weight / std::sqrt(squares))});
  }
  return tokens;
}

}  // namespace lamina
