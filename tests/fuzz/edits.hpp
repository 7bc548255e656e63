#pragma once

#include <cstdint>
#include <string>

namespace lamina::test::fuzz {

/// Changes one word or number, or drops or repeats one element of a list. Unlike most changes of
/// bytes, that leaves JSON and tables well formed, and so reaches the checks behind their syntax.
[[nodiscard]] std::string with_token_edited(std::string text, std::uint64_t seed);

}  // namespace lamina::test::fuzz
