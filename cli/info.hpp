#pragma once

#include <string>

#include <lamina/runtime_config.hpp>

namespace lamina::cli {

/// The version on the first line, and then what this build can do on this machine.
[[nodiscard]] std::string info_text(const RuntimeConfig& runtime);

}  // namespace lamina::cli
