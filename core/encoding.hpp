#pragma once

#include <string>
#include <string_view>

namespace lamina {

/// A file's text as UTF-8, with no byte-order mark. A mark overrules `encoding`, which is one of
/// iconv's names. Throws an InputError with the line of the first wrong byte, followed by `remedy`.
[[nodiscard]] std::string to_utf8(std::string_view bytes, std::string encoding,
                                  std::string_view remedy);

[[nodiscard]] bool is_utf8(std::string_view bytes);

}  // namespace lamina
