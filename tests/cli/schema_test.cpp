#include <fmt/core.h>

#include <cstdlib>
#include <sstream>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Configs = std::vector<std::string>;

/// An independent validator's view of what `lamina schema` prints.
class Editor : public TempFolder {
 public:
  /// For each config, its first complaint, or "accepted".
  [[nodiscard]] std::vector<std::string> verdicts_on(const Configs& configs) const {
    auto list = nlohmann::json::array();
    for (const std::string& config : configs) {
      list.push_back(nlohmann::json::parse(config, nullptr, true, /*ignore_comments=*/true));
    }
    write("configs.json", list.dump());
    write("schema.json", run("schema"));
    const std::string command =
        fmt::format("cd '{}' && '{}' schema.json configs.json >verdicts", path().string(),
                    source_path("tests/cli/judge_configs.py").string());
    REQUIRE(std::system(command.c_str()) == 0);
    std::vector<std::string> verdicts;
    std::istringstream lines(read_file(*this / "verdicts"));
    for (std::string line; std::getline(lines, line);) verdicts.push_back(line);
    REQUIRE(verdicts.size() == configs.size());
    return verdicts;
  }
};

std::string config_with(std::string_view layer, std::string_view more = "") {
  return fmt::format(
      R"({{"network": {{"input": [1, 8, 8], "layers": [{}, {{"type": "output", "n_out": 2}}]}}{}}})",
      layer, more);
}

}  // namespace

TEST_CASE_METHOD(Editor, "the schema accepts the configs that Lamina reads and writes") {
  Configs configs{
      read_file(source_path("tests/fixtures/config_v1.json")),
      read_file(source_path("tests/fixtures/config_v1_tables.json")),
      config_with(R"({"type": "lrn"})", R"(, "$schema": "schema.json", "format_version": 1)")};
  for (const char* folder : {"examples", "benchmarks/networks"}) {
    for (const auto& file : std::filesystem::directory_iterator(source_path(folder))) {
      if (file.path().extension() == ".json") configs.push_back(read_file(file));
    }
  }
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    configs.push_back(Config{random_network(seed, DType::float32)}.to_json());
  }
  const std::vector<std::string> verdicts = verdicts_on(configs);
  for (std::size_t i = 0; i < configs.size(); ++i) {
    CAPTURE(configs[i]);
    CHECK(verdicts[i] == "accepted");
  }
}

TEST_CASE_METHOD(Editor, "the schema refuses the slips that Lamina refuses") {
  const std::string lrn = R"({"type": "lrn"})";
  const Configs configs{
      config_with(R"({"type": "conv2"})"),
      config_with(R"({"type": "conv2d", "n_out": 2})"),
      config_with(R"({"type": "conv2d", "n_out": 2, "kernel": [3]})"),
      config_with(R"({"type": "conv2d", "n_out": 2, "kernel": [3, 0]})"),
      config_with(R"({"type": "pool2d", "kernel": 2, "padding": "valid"})"),
      config_with(R"({"type": "dense", "n_out": 2, "kernel": 3})"),
      config_with(R"({"type": "dense", "n_out": 2.5})"),
      config_with(R"({"type": "dense", "n_out": 2, "activation": "ReLU"})"),
      config_with(R"({"type": "dropout", "rate": 1})"),
      config_with(lrn, R"(, "trainng": {})"),
      config_with(lrn, R"(, "training": {"batch_size": 0})"),
      config_with(lrn, R"(, "data": {"train": {"type": "csv", "path": "t.csv"}})"),
      config_with(lrn, R"(, "runtime": {"helpers": {"conv": "cpu"}})"),
      config_with(lrn, R"(, "format_version": 2)"),
  };
  const std::vector<std::string> verdicts = verdicts_on(configs);
  for (std::size_t i = 0; i < configs.size(); ++i) {
    CAPTURE(configs[i]);
    CHECK(verdicts[i] != "accepted");
    CHECK_THROWS_AS(Config::from_json(configs[i]), InputError);
  }
}

}  // namespace lamina::test
