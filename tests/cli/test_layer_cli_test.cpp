// lamina test-layer

#include <filesystem>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "tests/support/files.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

TEST_CASE("test-layer prints its results, and writes a report and a record") {
  const TempFolder folder;
  folder.write("conv.json", R"({"type": "conv2d", "name": "stem", "n_out": 4, "kernel": 3})");
  const Outcome outcome = folder.lamina(
      "test-layer conv.json --input 3,8,8 --batch 3 --trials 4 --seed 9 --out a/b --helpers cpu "
      "--threads 1 --dtype float64");
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  for (const std::string& text : {outcome.out, read_file(folder / "a/b/report.md")}) {
    CHECK_THAT(text, Contains("Batch size 3, 4 trials, float64, inputs [3, 8, 8]") &&
                         Contains("evaluation (forward)") &&
                         Contains("learning (forward and backward)") && Contains(" ± ") &&
                         Contains("PASSED"));
  }

  const Json record = read_json(folder / "a/b/report.json");
  CHECK(record["passed"] == true);
  CHECK(record["seed"] == 9);
  CHECK(record["settings"]["layer"]["n_out"] == 4);
  CHECK(record["settings"]["threads"] == 1);
  CHECK(record["output"] == Json{4, 6, 6});
  REQUIRE(record["modules"].size() == 5);
  for (const Json& module : record["modules"]) {
    CHECK(module["result"] == "passed");
    CHECK(module["seconds"].is_number());
  }
  REQUIRE(record["performance"].size() == 2);
  CHECK(record["performance"][1]["helper"] == "cpu");
  for (const char* key : {"mean", "stdev", "min", "max"}) {
    CHECK(record["performance"][1]["learning_ms"][key].is_number());
  }
}

TEST_CASE("test-layer takes shapes as people type them") {
  const std::string inputs =
      GENERATE("--input 3,4,5 2,4,5", "--input 3x4x5 --input 2X4X5", "--input=[3,4,5] [2,4,5]",
               "--input '[3, 4, 5]' '(2, 4, 5)'", "--input [3, 4, 5] [2, 4, 5]");
  const TempFolder folder;
  const Outcome outcome = folder.lamina(
      std::string(R"(test-layer '{"type": "concat", "inputs": ["a", "b"]}' --json )") + inputs);
  INFO(inputs << ": " << outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(parse_json(outcome.out)["settings"]["inputs"] == Json{{3, 4, 5}, {2, 4, 5}});
  CHECK(read_file(folder / "layer-report/report.json") == outcome.out);
}

TEST_CASE("test-layer leaves its report and exits 1 when a module fails") {
  const TempFolder folder;
  // These inputs overflow float32.
  const Outcome outcome =
      folder.lamina(R"(test-layer '{"type": "dense", "n_out": 2}' --input 6 --range -1e60 1e60)");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, Contains("FAILED") && Contains("NaN or infinity"));
  CHECK_THAT(read_file(folder / "layer-report/report.md"), Contains("| helpers | FAILED |"));
  CHECK(read_json(folder / "layer-report/report.json")["passed"] == false);
}

TEST_CASE("test-layer exits 2 on bad input, names the cause and writes nothing") {
  const auto [arguments, cause] = GENERATE(table<std::string, std::string>({
      {"missing.json --input 4", "missing.json: cannot open"},
      {R"('{"type": "dense"' --input 4)", "not valid JSON"},
      {R"('{"type": "dens"}' --input 4)", "did you mean \"dense\""},
      {R"('{"type": "dense", "nout": 2}' --input 4)", "did you mean \"n_out\""},
      {R"('{"type": "lrn"}')", "--input"},
      {R"('{"type": "lrn"}' --input 3,eight,8)", "\"eight\" is not a size"},
      {R"('{"type": "lrn"}' --input 2,3,8,8)", "[2, 3, 8, 8]"},
      {R"('{"type": "lrn"}' --input 3,-8,8)", "--input 3,-8,8"},
      {R"('{"type": "lrn"}' --input 3 8 8)", "one input"},
      {R"('{"type": "lrn"}' --input 4 --batch 0)", "batch size"},
      {R"('{"type": "lrn"}' --input 4 --trials 0)", "trials"},
      {R"('{"type": "lrn"}' --input 4 --seed -1)", "--seed"},
      {R"('{"type": "lrn"}' --input 4 --range 2 1)", "range"},
      {R"('{"type": "lrn"}' --input 4 --out /dev/null/report)", "cannot make this folder"},
      {R"('{"type": "add"}' --input 3,4,4 3,4,5)", "[3, 4, 5]"},
      {R"('{"type": "add", "inputs": ["a", "b", "c"]}' --input 4 4)", "\"inputs\" names 3"},
  }));
  const TempFolder folder;
  const Outcome outcome = folder.lamina(std::string("test-layer ") + arguments);
  INFO(arguments);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains(cause));
  CHECK_FALSE(std::filesystem::exists(folder / "layer-report"));
}

}  // namespace
}  // namespace lamina::test
