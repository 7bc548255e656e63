#pragma once

#include <string>
#include <string_view>

namespace lamina::cli {

/// The library's messages name no flag. Where a flag is the remedy, this puts it in.
[[nodiscard]] std::string with_flags(std::string_view message);

}  // namespace lamina::cli
