#pragma once

// Where two JSON values differ, for people to read.

#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"

namespace lamina {

class Team;

struct JsonDifference {
  std::string path;
  std::string first;
  std::string second;
};
using JsonDifferences = std::vector<JsonDifference>;

/// Adds to `found`, with paths that start with `path`.
void compare_json(const std::string& path, const Json& first, const Json& second,
                  JsonDifferences& found);

/// The first few, each as `format` puts its path and its two values.
[[nodiscard]] std::string describe(const JsonDifferences& differences, std::string_view format);

/// Throws an InputError on every rank that says which differs from rank 0, and how. It does nothing
/// without a team.
void require_same_on_all_ranks(Team* team, const std::string& name, const Json& value);

}  // namespace lamina
