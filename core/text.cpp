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

/// How many letters must be added, dropped, replaced or swapped with a neighbour.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> older(to.size() + 1);
  std::vector<std::size_t> old(to.size() + 1);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 0; i < from.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({old[j] + (from[i] == to[j] ? 0 : 1), old[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j]) {
        row[j + 1] = std::min(row[j + 1], older[j - 1] + 1);
      }
    }
  }
  return row.back();
}

/// The lesser of two is the likelier to be what was meant.
struct Remoteness {
  bool is_far;
  std::size_t mistakes;
  std::size_t edits;

  friend auto operator<=>(const Remoteness&, const Remoteness&) = default;
};

Remoteness remoteness(std::string_view typed, std::string_view name) {
  std::string shorter(typed.substr(0, longest_word));
  std::string longer(name.substr(0, longest_word));
  if (shorter.size() > longer.size()) shorter.swap(longer);
  std::ranges::transform(shorter, shorter.begin(), ascii_lower);
  std::ranges::transform(longer, longer.begin(), ascii_lower);
  const std::size_t edits = edit_distance(shorter, longer);
  // "kernel_size" for "kernel", or "num_epochs" for "epochs", is many edits but a single mistake.
  if (shorter.size() >= 4 && (longer.starts_with(shorter) || longer.ends_with(shorter))) {
    return {false, std::min<std::size_t>(edits, 2), edits};
  }
  const bool is_near = 3 * edits <= longer.size() || (edits == 1 && longer.size() > 1);
  return {!is_near, edits, edits};
}

}  // namespace

std::optional<std::size_t> near_name(std::string_view word,
                                     std::span<const std::string_view> names) {
  if (names.empty()) return std::nullopt;
  const auto from_word = [&](std::string_view name) { return remoteness(word, name); };
  const std::size_t index = std::ranges::min_element(names, {}, from_word) - names.begin();
  return remoteness(word, names[index]).is_far ? std::nullopt : std::optional(index);
}

std::string unknown_name(std::string_view kind, std::string_view word,
                         std::span<const std::string_view> names) {
  std::string message = fmt::format("unknown {} \"{}\"", kind, word.substr(0, longest_word));
  if (names.empty()) return message + "; there are none";
  const std::optional<std::size_t> near = near_name(word, names);
  message += near ? fmt::format("; did you mean \"{}\"?", names[*near]) : ".";
  if (names.size() <= longest_list) {
    message += fmt::format(" Valid: {}", fmt::join(names, ", "));
  } else if (!near) {
    message += fmt::format(" Valid: {} and {} more", fmt::join(names.first(longest_list), ", "),
                           names.size() - longest_list);
  }
  return message;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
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
