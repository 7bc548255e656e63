#pragma once

// Results go to standard output, and everything else to standard error.

#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"

namespace lamina::cli {

void print_line(std::string_view line = {});
void print_json(const Json& json);
/// Throws if any result could not be written.
void finish_output();

void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

/// Text from a user's file, with the control characters that a terminal would obey replaced.
[[nodiscard]] std::string printable(std::string_view text);

/// Columns of text, padded to line up.
class Table {
 public:
  /// A heading that starts with '>' aligns its column to the right.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  void print() const;

 private:
  std::vector<bool> to_the_right_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace lamina::cli
