#include <fmt/core.h>

#include <locale>

#include <catch2/catch.hpp>

#include "examples/workloads.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

std::string error_in(const std::string& config) {
  return input_error_of([&] { (void)Config::from_json(config); });
}

/// A config with `layers` before its output layer, and `rest` after its network.
std::string config_with(std::string_view layers, std::string_view rest = "") {
  return fmt::format(
      R"({{"network": {{"input": [1, 8, 8], "layers": [{}{}{{"type": "output", "n_out": 2}}]}}{}}})",
      layers, layers.empty() ? "" : ", ", rest);
}

TEST_CASE("the example networks are the same in JSON and in C++") {
  const auto from_file = [](const char* name) {
    return Config::load(source_path(fmt::format("examples/{}.json", name))).network.to_json();
  };
  CHECK(from_file("conv_pool") == workloads::conv_pool().to_json());
  CHECK(from_file("conv_batchnorm") == workloads::conv_batchnorm().to_json());
  CHECK(from_file("conv_lrn") == workloads::conv_lrn().to_json());
  CHECK(from_file("conv_lrn") != from_file("conv_batchnorm"));
}

TEST_CASE("every example config describes a network") {
  int count = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(source_path("examples"))) {
    if (file.path().extension() != ".json") continue;
    CAPTURE(file.path());
    CHECK(Config::load(file.path()).network.layers.size() > 1);
    ++count;
  }
  CHECK(count > 0);
}

TEST_CASE("a whole config survives the round trip") {
  const Config config = Config::from_json(
      config_with(R"({"type": "dropout", "name": "drop", "inputs": ["input"]})",
                  R"(, "data": {"test": {"type": "idx", "features": "x", "labels": "y"}},
         "training": {"batch_size": 7, "epochs": 3, "shuffle": false},
         "runtime": {"helpers": {"default": "reference", "dense": "cpu"}, "threads": 3,
                     "workspace": {"inference": "none"}})"));
  const Config again = Config::from_json(config.to_json());
  CHECK(again.to_json() == config.to_json());
  CHECK(again.network.layers[0].wiring.name == "drop");
  CHECK(again.data.test.value_or(DataSource{}).labels == "y");
  CHECK(again.training.batch_size == 7);
  CHECK(again.runtime.helpers == Helpers::reference);
  CHECK(again.runtime.helpers_by_type.at("dense") == Helpers::cpu);
  CHECK(again.runtime.workspace.training == WorkspaceMode::enabled);
  CHECK(again.runtime.workspace.inference == WorkspaceMode::none);
  CHECK(again.runtime.threads == 3);
}

TEST_CASE("a config of format version 1 opens whole, and a later one is refused") {
  const Config config = Config::load(source_path("tests/fixtures/config_v1_tables.json"));
  CHECK(config.network.layers[0].wiring.frozen);
  CHECK(config.network.layers[2].wiring.learning_rate_factor == 2);
  CHECK(config.data.validation.value_or(DataSource{}).fraction == 0.25);
  CHECK(config.data.table.decimal == DecimalMark::comma);
  CHECK(config.training.checkpoint_every == 50);
  CHECK_THAT(error_in(R"({"new_key": 1, "format_version": 7})"),
             Contains("format version 7") && Contains("up to 1"));
}

TEST_CASE("a fault in a layer gives its JSON path and the remedy") {
  const auto [layer, path, remedy] = GENERATE(table<std::string, std::string, std::string>({
      {R"({"type": "conv2"})", "[0].type", "did you mean \"conv2d\""},
      {R"({"type": "BatchNorm"})", "[0].type", "did you mean \"batch_norm\""},
      {R"({"typ": "dense"})", "[0]", "\"type\" is missing (found: typ)"},
      {R"({"type": "conv2d", "n_out": 2, "kernal": 3})", "[0].kernal", "did you mean \"kernel\""},
      {R"({"type": "conv2d", "n_out": 2, "kernel_size": 3})", "[0].kernel_size", "mean \"kernel\""},
      {R"({"type": "conv2d", "n_out": 2})", "[0]", "\"kernel\" is missing"},
      {R"({"type": "conv2d", "n_out": 2, "kernel": [3, 0]})", "[0].kernel[1]", "at least 1"},
      {R"({"type": "conv2d", "n_out": 2, "kernel": [3]})", "[0].kernel", "[rows, columns]"},
      {R"({"type": "conv2d", "n_out": 2, "kernel": 11, "padding": 1})", "[0]", "only 10"},
      {R"({"type": "conv2d", "n_out": 2, "kernel": 3, "dilation": 4})", "[0]", "spans 9"},
      {R"({"type": "pool2d", "kernel": 2, "padding": "valid"})", "[0].padding", "\"same\""},
      {R"({"type": "pool2d", "kernel": 2, "padding": 2})", "[0]", "less than the kernel"},
      {R"({"type": "dense", "n_out": 2.5})", "[0].n_out", "whole number"},
      {R"({"type": "dense", "n_out": "4"})", "[0].n_out", "found \"4\""},
      {R"({"type": "dense", "n_out": 1e30})", "[0].n_out", "at most"},
      {R"({"type": "dense", "n_out": 2, "activation": "ReLU"})", "[0].activation", "mean \"relu\""},
      {R"({"type": "dense", "n_out": 2, "n_out": 3})", "[0].n_out", "twice"},
      {R"({"type": "dense", "n_out": 4}, {"type": "pool2d", "kernel": 2})", "[1]", "needs images"},
      {R"({"type": "dropout", "rate": 1})", "[0].rate", "below 1"},
      {R"({"type": "lrn", "n": 4})", "[0].n", "odd"},
      {R"({"type": "lrn", "name": "updater"})", "[0]", "reserved"},
      {R"({"type": "lrn", "name": "1"})", "[1]", "already has the name"},
      {R"({"type": "lrn", "inputs": ["1"]})", "[0]", "earlier layers only"},
      {R"({"type": "lrn", "inputs": ["input", "input"]})", "[0]", "one input"},
      {R"({"type": "lrn"}, {"type": "lrn", "inputs": ["input"]})", "[0]", "no layer reads"},
      {R"({"type": "output", "n_out": 2})", "[0]", "only the last"},
      {R"({"type": "output", "n_out": 2, "activation": "relu"})", "[0]", "softmax"},
  }));
  CHECK_THAT(error_in(config_with(layer)), Contains("network.layers" + path) && Contains(remedy));
}

TEST_CASE("a fault elsewhere gives its JSON path and the remedy") {
  CHECK_THAT(error_in(config_with("", R"(, "trainng": {})")), Contains("mean \"training\""));
  CHECK_THAT(error_in(config_with("", R"(, "training": {"batch_size": 0})")),
             Contains("training.batch_size"));
  CHECK_THAT(error_in(config_with("", R"(, "runtime": {"helpers": {"conv2": "cpu"}})")),
             Contains("runtime.helpers.conv2") && Contains("mean \"conv2d\""));
  CHECK_THAT(error_in(R"({"network": {"input": [2, 2, 8, 8], "layers": []}})"),
             Contains("network.input"));
  CHECK_THAT(error_in(R"({"network": {"input": [8], "layers": []}})"), Contains("output layer"));
  CHECK_THAT(error_in(R"({"network": {"updater": {"type": "sgd", "momentum": 0.9}}})"),
             Contains("network.updater.momentum"));
  CHECK_THAT(error_in("{}"), Contains("\"network\" is missing"));
  CHECK_THAT(error_in("{\n\"network\": {,}}"), Contains("line 2"));
  CHECK_THAT(error_in(std::string(1000, '[')), Contains("limit of 32 levels"));
  CHECK_THAT(input_error_of([] { (void)Config::load("absent.json"); }), Contains("absent.json"));
}

TEST_CASE("the builder refuses what JSON would, in the same words") {
  const auto error = [](const LayerConfig& layer) {
    return input_error_of([&] { (void)network_of({1, 8, 8}, {layer}); });
  };
  CHECK(error(Dense{.n_out = -1}) == error_in(config_with(R"({"type": "dense", "n_out": -1})")));
  CHECK(error(Pool2D{.kernel = 9}) == error_in(config_with(R"({"type": "pool2d", "kernel": 9})")));
  CHECK_THAT(error(Dropout{.rate = std::nan("")}), Contains("network.layers[0].rate"));
  CHECK_THAT(error(LayerConfig{}), Contains("network.layers[0].type"));
  CHECK_THAT(input_error_of([] { (void)network_of({4}, {}, DType::int64); }), Contains("dtype"));
  CHECK_THAT(input_error_of([] { MultiLayerNetwork(network_of({4}, {}), {.threads = 0}); }),
             Contains("runtime.threads"));
}

TEST_CASE("a config as editors save it reads as the clean one") {
  const std::string clean = config_with(R"({"type": "dense", "n_out": 100})");
  const std::string saved = "\xef\xbb\xbf// my network\r\n" +
                            config_with("{\"type\": \"dense\",\r\n\t\"n_out\": 1e2 /* wide */}");
  CHECK(Config::from_json(saved).to_json() == Config::from_json(clean).to_json());
  CHECK_THAT(error_in(std::string("\xff\xfe{\0}\0", 6)), Contains("UTF-8"));
}

TEST_CASE("data paths are relative to the config file") {
  const TempFolder folder;
  folder.write(
      "deep/c.json",
      config_with("", R"(, "data": {"train": {"type": "npy", "features": "x", "labels": "/y"}})"));
  const DataSource source = Config::load(folder / "deep/c.json").data.train.value_or(DataSource{});
  CHECK(source.features == folder / "deep/x");
  CHECK(source.labels == "/y");
}

TEST_CASE("the host's locale changes no number") {
  struct DecimalComma : std::numpunct<char> {
    [[nodiscard]] char do_decimal_point() const override { return ','; }
  };
  const std::locale original = std::locale::global({std::locale::classic(), new DecimalComma});
  const std::string text =
      Config::from_json(config_with(R"({"type": "dropout", "rate": 0.25})")).to_json();
  std::locale::global(original);
  CHECK_THAT(text, Contains("\"rate\": 0.25"));
}

}  // namespace
}  // namespace lamina::test
