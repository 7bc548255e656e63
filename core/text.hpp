#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <lamina/error.hpp>

namespace lamina {

/// The index of the name that `word` is most likely a misspelling of, if one is near enough to be
/// worth suggesting.
[[nodiscard]] std::optional<std::size_t> near_name(std::string_view word,
                                                   std::span<const std::string_view> names);

/// As in `unknown key "kernal"; did you mean "kernel"? Valid: n_out, kernel`.
[[nodiscard]] std::string unknown_name(std::string_view kind, std::string_view word,
                                       std::span<const std::string_view> names);

/// As in "3 epochs".
[[nodiscard]] std::string counted(std::int64_t count, std::string_view noun);

/// As in "1.5 MiB".
[[nodiscard]] std::string format_bytes(std::size_t bytes);

/// Text from a user's file, with the control characters that a terminal would obey replaced.
[[nodiscard]] std::string printable(std::string_view text);

/// Columns of text, padded to line up.
class Table {
 public:
  /// A heading that starts with '>' aligns its column to the right.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  /// Without a line break at the end.
  [[nodiscard]] std::string to_text() const;

 private:
  std::vector<bool> to_the_right_;
  std::vector<std::vector<std::string>> rows_;
};

/// Runs `action`. If it throws InputError, the message gains `place` (a file, or a JSON path).
template <class Action>
decltype(auto) naming(std::string_view place, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(std::string(place) + ": " + error.what());
  }
}

}  // namespace lamina
