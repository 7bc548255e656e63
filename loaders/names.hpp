#pragma once

// Names as people type them: of classes, categories and columns.

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <lamina/task.hpp>

namespace lamina {

[[nodiscard]] std::string lower_case(std::string_view text);
/// Unicode's form for caseless matching, in any script.
[[nodiscard]] std::string caseless(const std::string& text);
[[nodiscard]] std::string_view trimmed(std::string_view text);
/// Short enough for a message, and on one line.
[[nodiscard]] std::string in_quotes(std::string_view text);
/// The first `most` of them, with commas between.
[[nodiscard]] std::string listed(const std::vector<std::string>& names, std::size_t most = 60);

/// Of "true", "Yes", "n", "0" and the like.
[[nodiscard]] std::optional<bool> truth_of(std::string_view text);

/// Finds a name as it is spelt or, failing that, in another letter case. A single letter keeps its
/// case, because "a" and "A" are usually two things.
class NameIndex {
 public:
  NameIndex() = default;
  explicit NameIndex(const std::vector<std::string>& names);

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] std::optional<Index> find(const std::string& name) const;
  /// Finds the name, or else adds it.
  Index intern(const std::string& name);

 private:
  void add(const std::string& name);

  std::vector<std::string> names_;
  std::unordered_map<std::string, Index> exact_;
  std::unordered_map<std::string, Index> folded_;
};

/// By value if all are numbers, and else by their bytes.
void sort_classes(std::vector<std::string>& names);

/// The class names of a network whose training data has the classes `found`. Throws InputError if
/// their number does not fit.
[[nodiscard]] std::vector<std::string> class_names_for(const Task& task,
                                                       std::vector<std::string> found);

/// Throws InputError if `name` is not among them.
[[nodiscard]] Index class_id(const NameIndex& classes, const std::string& name);

}  // namespace lamina
