// libFuzzer's entry points. LAMINA_PARSER names the parser, and LAMINA_CORPUS gets its seeds.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include <lamina/error.hpp>
#include "tests/fuzz/edits.hpp"
#include "tests/fuzz/parsers.hpp"

namespace {

using lamina::test::fuzz::Parser;

const Parser& chosen_parser() {
  const auto all = lamina::test::fuzz::parsers();
  const char* name = std::getenv("LAMINA_PARSER");
  const auto found = std::ranges::find(all, name ? name : "", &Parser::name);
  if (found == all.end()) throw std::runtime_error("set LAMINA_PARSER to a name in parsers.cpp");
  return *found;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chose them
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* corpus = std::getenv("LAMINA_CORPUS");
  if (corpus == nullptr) return 0;
  int number = 0;
  for (const std::string& seed : chosen_parser().seeds()) {
    std::ofstream(std::filesystem::path(corpus) / std::to_string(++number)) << seed;
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  if (seed % 2 == 0) return LLVMFuzzerMutate(data, size, room);
  auto* text = reinterpret_cast<char*>(data);
  const std::size_t kept =
      lamina::test::fuzz::with_token_edited({text, size}, seed).copy(text, room);
  return kept > 0 ? kept : LLVMFuzzerMutate(data, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Parser& parser = chosen_parser();
  static const lamina::test::TempFolder folder;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    (void)lamina::test::input_error_of([&] { parser.parse(bytes, folder); });
  } catch (const lamina::DivergenceError&) {
    return 0;  // what wild weights should give
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
