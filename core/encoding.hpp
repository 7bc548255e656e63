#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lamina {

/// A file's text as UTF-8, with no byte-order mark. A mark overrules `encoding`, which is one of
/// iconv's names. Throws an InputError with the line of the first wrong byte, followed by `remedy`.
/// Bytes from a later `first_line` go on from earlier ones, and so have no mark.
[[nodiscard]] std::string to_utf8(std::string_view bytes, std::string encoding,
                                  std::string_view remedy, std::int64_t first_line = 1);

[[nodiscard]] bool is_utf8(std::string_view bytes);

}  // namespace lamina
