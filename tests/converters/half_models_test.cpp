// `convert --dtype`.

#include <catch2/catch.hpp>

#include <lamina/converters.hpp>
#include "core/fields.hpp"
#include "core/half.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

MultiLayerNetwork briefly_trained(DType dtype) {
  const NetworkConfig config = network_of(
      {3, 12, 12}, {Conv2D{.n_out = 8, .kernel = 3}, BatchNorm{}, Dense{.n_out = 100}}, dtype);
  MultiLayerNetwork network(config, {Helpers::cpu});
  network.fit(random_data(config, 4));
  network.set_class_names({"a", "b", "c"});
  return network;
}

TEST_CASE("a half-size model predicts what the whole one does in that precision") {
  const Precision type = GENERATE(Precision::bfloat16, Precision::float16);
  const std::string name(name_of(type));
  const TempFolder folder;
  briefly_trained(DType::float32).save(folder / "whole.safetensors");
  folder.run("convert whole.safetensors plain.safetensors --dtype float32");
  const Outcome outcome =
      folder.lamina("convert whole.safetensors half.safetensors --dtype " + name);
  CHECK_THAT(outcome.err, Contains("updater's state"));
  const std::string bytes = read_file(folder / "half.safetensors");
  CHECK(bytes.size() < read_file(folder / "plain.safetensors").size() * 51 / 100);
  CHECK_THAT(bytes, Contains(type == Precision::bfloat16 ? "\"BF16\"" : "\"F16\""));

  const RuntimeConfig runtime{.helpers = Helpers::cpu, .precision = type};
  const auto whole = MultiLayerNetwork::load(folder / "whole.safetensors", runtime);
  auto half = MultiLayerNetwork::load(folder / "half.safetensors", runtime);
  const DataSet data = random_data(whole.config(), 5);
  CHECK(values_of(half.output(data.features)) == values_of(whole.output(data.features)));
  CHECK(half.class_names() == whole.class_names());
  CHECK(half.iteration() == 0);
  CHECK(half.fit(data) > 0);

  folder.run("convert half.safetensors m.onnx");
  folder.run("convert m.onnx back.safetensors --dtype " + name);
  CHECK(read_file(folder / "back.safetensors").size() < bytes.size() * 11 / 10);
}

TEST_CASE("a float64 model becomes float32 on the way, and the user is told") {
  const TempFolder folder;
  const MultiLayerNetwork network = briefly_trained(DType::float64);
  network.save(folder / "in.safetensors");
  const Conversion result =
      convert_model(folder / "in.safetensors", folder / "out.safetensors", Precision::float16);
  CHECK_THAT(result.notices.back(), Contains("was float64"));
  const auto half = MultiLayerNetwork::load(folder / "out.safetensors", {Helpers::cpu});
  CHECK(half.config().dtype == DType::float32);
  CHECK(half.parameter("0.weight").at(7) ==
        rounded(network.parameter("0.weight").at(7), Precision::float16));
}

TEST_CASE("a conversion that would lose a weight or the model itself is refused") {
  const TempFolder folder;
  MultiLayerNetwork network = briefly_trained(DType::float32);
  Tensor weight = network.parameter("0.weight");
  weight.values<float>()[3] = 1e5;
  network.set_parameter("0.weight", weight);
  network.save(folder / "m.safetensors");
  const auto [arguments, cause] = GENERATE(table<std::string, std::string>(
      {{"out.safetensors --dtype float16", "\"0.weight\" has a value past the range of float16"},
       {"./m.safetensors --dtype bfloat16", "another name"},
       {"out.onnx --dtype float16", ".safetensors"},
       {"out.safetensors", "--dtype"}}));
  const Outcome outcome = folder.lamina("convert m.safetensors " + arguments);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains(cause));
  CHECK(!std::filesystem::exists(folder / "out.safetensors"));
  CHECK((MultiLayerNetwork::load(folder / "m.safetensors").to_bytes() == network.to_bytes()));
}

}  // namespace
}  // namespace lamina::test
