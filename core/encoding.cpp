#include "core/encoding.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>

#include <lamina/error.hpp>

namespace lamina {

std::string to_utf8(std::string_view bytes, std::string encoding, std::string_view remedy,
                    std::int64_t first_line) {
  const std::string_view start = first_line == 1 ? bytes : std::string_view();
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) encoding = "UTF-16";
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; start.starts_with(mark)) {
    encoding = "UTF-8";
    bytes.remove_prefix(mark.size());
  }
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw InputError(fmt::format("unknown encoding \"{}\"; iconv -l lists the names", encoding));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  text.reserve(bytes.size());
  char* from = const_cast<char*>(bytes.data());
  for (std::size_t left = bytes.size(); left > 0;) {
    std::array<char, 1U << 14U> chunk;
    char* to = chunk.data();
    std::size_t room = chunk.size();
    const bool failed = iconv(opened, &from, &left, &to, &room) == SIZE_MAX && errno != E2BIG;
    text.append(chunk.data(), to);
    if (failed) {
      throw InputError(fmt::format("line {}: the text is not in the encoding {}; {}",
                                   std::ranges::count(text, '\n') + first_line, encoding, remedy));
    }
  }
  return text;
}

bool is_utf8(std::string_view bytes) {
  try {
    return to_utf8(bytes, "UTF-8", "") == bytes;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace lamina
