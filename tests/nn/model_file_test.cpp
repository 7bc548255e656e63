#include <catch2/catch.hpp>

#include "core/safetensors.hpp"
#include "nn/model/model_file.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using Names = std::vector<std::string>;

std::filesystem::path fixture(const std::string& name) {
  return source_path("tests/fixtures") / name;
}

std::string load_error(const std::filesystem::path& path) {
  return input_error_of([&] { (void)MultiLayerNetwork::load(path); });
}

// The fixture holds a layer of each type, and was trained for two epochs of two steps. The trace
// beside it holds features, labels, its output for them, and its parameters after one more step.
TEST_CASE("a model of format version 1 opens whole, predicts and trains on") {
  MultiLayerNetwork network = MultiLayerNetwork::load(fixture("model_v1.safetensors"));
  NamedTensors expected = read_safetensors(fixture("model_v1_trace.safetensors")).tensors;
  const DataSet batch{expected.extract("features").mapped(), expected.extract("labels").mapped()};
  CHECK(network.class_names() == Names{"cat", "dog", "émeu"});
  CHECK(network.iteration() == 4);
  CHECK(network.epoch() == 2);
  CHECK(network.config() == Config::load(fixture("config_v1.json")).network);

  const Tensor output = network.output(batch.features);
  network.fit(batch);
  NamedTensors actual = parameters_of(network);
  actual["output"] = output;
  CHECK_THAT(mismatch(actual, expected, 1e-10), Catch::Equals(""));
}

// The fixture is a convolution and a `loss` with huber over two channels, after three steps on
// class ids. Its rate of 0.01 has the factor 0.5.
TEST_CASE("a model of format version 3 opens with its task and its rate's factor") {
  const MultiLayerNetwork network = MultiLayerNetwork::load(fixture("model_v3.safetensors"));
  CHECK(network.task().kind() == TaskKind::classification);
  CHECK(network.learning_rate() == 0.005);
  CHECK(network.class_names() == Names{"sea", "land"});
  CHECK(network.iteration() == 3);
  const Tensor features({1, 1, 1, 2}, std::vector<double>{1, -2});
  CHECK_THAT(
      values_of(network.output(features)),
      Catch::Approx(std::vector<double>{0.876343008, -1.733922888, 0.553963524, -1.107927048}));
}

TEST_CASE("a model of an earlier format has no task, and is judged by the labels") {
  const TempFolder folder;
  const NetworkConfig config =
      network_of({2}, {Output{.n_out = 2, .activation = Activation::identity, .loss = Loss::mse}});
  write_model(folder / "m.safetensors", Model{.network = config,
                                              .class_names = numbered_classes(2),
                                              .tensors = parameters_of(MultiLayerNetwork(config))});
  REQUIRE(!read_safetensors(folder / "m.safetensors").metadata.contains("task"));
  const auto model = MultiLayerNetwork::load(folder / "m.safetensors");
  const DataSet ids = random_data(config, 3);
  CHECK(!model.evaluate(ids).is_regression());
  CHECK(model.evaluate({ids.features, ids.features}).is_regression());
}

TEST_CASE("a model file has the promised names") {
  const TempFolder folder;
  MultiLayerNetwork network(network_of({4}, {BatchNorm{}}));
  network.fit(random_data(network.config(), 3));
  network.save(folder / "m.safetensors");
  Names names;
  for (const auto& item : read_safetensors(folder / "m.safetensors").tensors) {
    names.push_back(item.first);
  }
  CHECK(names == Names{"0.bias", "0.running_mean", "0.running_var", "0.weight", "1.bias",
                       "1.weight", "updater.0.bias.velocity", "updater.0.weight.velocity",
                       "updater.1.bias.velocity", "updater.1.weight.velocity"});
}

TEST_CASE("a damaged, newer or foreign model is refused by name") {
  const TempFolder folder;
  const auto path = folder / "m.safetensors";
  std::string bytes = read_file(fixture("model_v1.safetensors"));
  bytes[bytes.size() - 20] ^= 1;
  folder.write("m.safetensors", bytes);
  CHECK_THAT(load_error(path), Contains("m.safetensors") && Contains("checksum"));

  Safetensors file = read_safetensors(fixture("model_v1.safetensors"));
  file.metadata["format_version"] = "99";
  write_safetensors(path, file);
  CHECK_THAT(load_error(path), Contains("version 99") && Contains("up to 3"));

  file.metadata.clear();
  write_safetensors(path, file);
  CHECK_THAT(load_error(path), Contains("no Lamina network") && Contains("training.weights"));
  CHECK_THAT(load_error(fixture("config_v1.json")), Contains("not a safetensors file"));
  CHECK_THAT(load_error(folder / "absent"), Contains("absent"));
}

TEST_CASE("no byte of a model's tensors can be flipped unseen") {
  const TempFolder folder;
  MultiLayerNetwork(network_of({4}, {}, DType::float32)).save(folder / "m");
  const std::string whole = read_file(folder / "m");
  for (std::size_t from_end = 1; from_end <= (4 * 3 + 3) * sizeof(float); ++from_end) {
    std::string bytes = whole;
    bytes[bytes.size() - from_end] ^= '\xff';
    folder.write("m", bytes);
    CHECK_THAT(load_error(folder / "m"), Contains("checksum"));
  }
}

TEST_CASE("a small model that describes vast parameters is refused before they are allocated") {
  const TempFolder folder;
  write_model(folder / "m", {.network = network_of({1'000'000}, {Dense{.n_out = 1'000'000}})});
  CHECK_THAT(load_error(folder / "m"), Contains("0.weight") && Contains("missing"));
}

TEST_CASE("bare weights are matched by name, all or nothing") {
  const TempFolder folder;
  const auto path = folder / "w.safetensors";
  MultiLayerNetwork network(network_of({2}, {}));
  const NamedTensors before = parameters_of(network);
  const Tensor bias({3}, std::vector<float>{1, 2, 3});
  const auto error = [&] { return input_error_of([&] { network.load_weights(path); }); };

  write_safetensors(path, {{{"0.bias", bias}, {"0.weight", Tensor({2, 3})}}, {}});
  CHECK_THAT(error(), Contains("w.safetensors") && Contains("[3, 2]") && Contains("[2, 3]"));
  write_safetensors(path, {{{"fc.bias", bias}}, {}});
  CHECK_THAT(error(), Contains("fc.bias") && Contains("0.weight"));
  CHECK(parameters_of(network) == before);

  write_safetensors(path, {{{"0.bias", bias}, {"extra", bias}}, {}});
  const WeightReport report = network.load_weights(path);
  CHECK(report.loaded == Names{"0.bias"});
  CHECK(report.unchanged == Names{"0.weight"});
  CHECK(report.skipped == Names{"extra"});
  CHECK(values_of(network.parameter("0.bias")) == values_of(bias));
}

}  // namespace
}  // namespace lamina::test
