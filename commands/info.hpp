#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <lamina/system_info.hpp>

namespace lamina::commands {

/// An optional part of a build is listed as a back end is.
using Part = BackendInfo;

[[nodiscard]] Part part_built_if(bool is_built, std::string_view name, std::string_view job,
                                 std::string_view needs);

struct Info {
  std::string text;
  std::string json;
};

/// The version, the machine, the back ends, the front end's own `parts`, and the converters.
[[nodiscard]] Info info(const RuntimeConfig& runtime, std::vector<Part> parts);

}  // namespace lamina::commands
