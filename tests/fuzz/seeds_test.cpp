#include <catch2/catch.hpp>

#include <nlohmann/json.hpp>

#include "tests/fuzz/edits.hpp"
#include "tests/fuzz/parsers.hpp"

namespace lamina::test::fuzz {

TEST_CASE("the fuzzers' seeds are valid, so the search starts past every check") {
  const TempFolder folder;
  for (const Parser& parser : parsers()) {
    int number = 0;
    for (const std::string& seed : parser.seeds()) {
      CAPTURE(parser.name, ++number);
      CHECK_NOTHROW(parser.parse(seed, folder));
    }
  }
}

TEST_CASE("most edits of tokens change JSON and leave it well formed") {
  const std::string text = config_seeds().front();
  int sound = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const std::string edited = with_token_edited(text, seed);
    if (edited != text && nlohmann::json::accept(edited)) ++sound;
  }
  CHECK(sound > 150);
}

}  // namespace lamina::test::fuzz
