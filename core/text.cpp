#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

namespace lamina {
namespace {

constexpr std::size_t longest_word = 80;
constexpr std::size_t longest_list = 24;

char ascii_lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

/// Levenshtein distance without regard to letter case.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced =
          diagonal + (ascii_lower(letter) == ascii_lower(to[j - 1]) ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::size_t nearest(std::string_view word, std::span<const std::string_view> names) {
  word = word.substr(0, longest_word);
  const auto remoteness = [&](std::string_view name) {
    // "kernel_size" for "kernel", or "batch" for "batch_size", is many edits away but is a single
    // mistake.
    const bool extends = std::min(word.size(), name.size()) >= 4 &&
                         (word.starts_with(name) || name.starts_with(word));
    const std::size_t edits = edit_distance(word, name.substr(0, longest_word));
    return std::pair(extends ? std::min<std::size_t>(edits, 2) : edits, edits);
  };
  return std::ranges::min_element(names, {}, remoteness) - names.begin();
}

std::string unknown_name(std::string_view kind, std::string_view word,
                         std::span<const std::string_view> names) {
  std::string message = fmt::format("unknown {} \"{}\"", kind, word.substr(0, longest_word));
  if (names.empty()) return message + "; there are none";
  message += fmt::format("; did you mean \"{}\"?", names[nearest(word, names)]);
  if (names.size() <= longest_list) message += fmt::format(" Valid: {}", fmt::join(names, ", "));
  return message;
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, units[unit]);
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return result;
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    to_the_right_.push_back(heading.starts_with('>'));
    if (to_the_right_.back()) heading.erase(0, 1);
  }
  add(std::move(headings));
}

std::string Table::to_text() const {
  constexpr std::size_t widest = 120;  // a longer cell spoils its own line, and not every one
  std::vector<std::size_t> widths(to_the_right_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::clamp(row[i].size(), widths[i], widest);
  }
  std::vector<std::string> lines;
  for (const auto& row : rows_) {
    std::string& line = lines.emplace_back();
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      line += to_the_right_[i] ? fmt::format("{:>{}}  ", cell, widths[i])
                               : fmt::format("{:<{}}  ", cell, widths[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace lamina
