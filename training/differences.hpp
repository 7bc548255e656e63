#pragma once

// Where two JSON values differ, for people to read.

#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"

namespace lamina::training {

struct Difference {
  std::string path;
  std::string first;
  std::string second;
};
using Differences = std::vector<Difference>;

/// Adds to `found`, with paths that start with `path`.
void compare(const std::string& path, const Json& first, const Json& second, Differences& found);

/// The first few, each as `format` puts its path and its two values.
[[nodiscard]] std::string describe(const Differences& differences, std::string_view format);

}  // namespace lamina::training
