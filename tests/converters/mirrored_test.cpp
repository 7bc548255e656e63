// `convert --mirrored`.

#include <catch2/catch.hpp>

#include <algorithm>
#include <cmath>

#include <lamina/converters.hpp>
#include "nn/model/ensemble.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

Tensor mirror_of(Tensor pictures) {
  const std::span values = pictures.values<double>();
  const Index width = pictures.shape()[3];
  for (Index row = 0; row < std::ssize(values); row += width) {
    std::ranges::reverse(values.subspan(row, width));
  }
  return pictures;
}

/// Its windows leave a column over, and its dense layer tells places apart.
MultiLayerNetwork classifier() {
  const NetworkConfig config = network_of(
      {3, 6, 9}, {Conv2D{.n_out = 4, .kernel = 2, .stride = 2}, BatchNorm{}, Dense{.n_out = 5}},
      DType::float64);
  MultiLayerNetwork network(config, {Helpers::cpu});
  network.fit(random_data(config, 4));
  network.set_class_names({"a", "b", "c"});
  network.set_preprocessing({.images = ImagePreprocessing{.resize = Resize::stretch}});
  return network;
}

MultiLayerNetwork mirrored(const MultiLayerNetwork& plain, const TempFolder& folder) {
  plain.save(folder / "plain.safetensors");
  folder.run("convert plain.safetensors both.safetensors --mirrored");
  return MultiLayerNetwork::load(folder / "both.safetensors", {Helpers::cpu});
}

TEST_CASE("a mirrored classifier takes the mean of the logits of both views") {
  MultiLayerNetwork plain = classifier();
  if (GENERATE(false, true)) {
    std::vector<NamedTensors> members(2);
    for (NamedTensors& member : members) {
      plain.fit(random_data(plain.config(), 4));
      member = parameters_of(plain);
    }
    plain = ensemble_network(plain, members);
  }
  const TempFolder folder;
  const MultiLayerNetwork both = mirrored(plain, folder);
  CHECK(both.class_names() == plain.class_names());
  CHECK(both.preprocessing() == plain.preprocessing());

  const Tensor picture = random_data(plain.config(), 1).features;
  const Tensor one = plain.output(picture);
  const Tensor other = plain.output(mirror_of(picture));
  REQUIRE(std::abs(one.at(0) - other.at(0)) > 1e-4);
  const auto geometric_mean = [&](Index i) { return std::sqrt(one.at(i) * other.at(i)); };
  const double sum = geometric_mean(0) + geometric_mean(1) + geometric_mean(2);
  const Tensor actual = both.output(picture);
  for (Index i = 0; i < 3; ++i)
    CHECK(actual.at(i) == Approx(geometric_mean(i) / sum).epsilon(1e-12));

  folder.run("convert both.safetensors both.onnx");
  folder.run("convert both.onnx back.safetensors");
  CHECK(MultiLayerNetwork::load(folder / "back.safetensors").output(picture).at(0) ==
        Approx(actual.at(0)).margin(1e-5));
}

TEST_CASE("a mirrored model turns an output picture back before it takes the mean") {
  const NetworkConfig config =
      network_of({1, 4, 7}, {Conv2D{.n_out = 2, .kernel = 2}, LossLayer{.loss = Loss::mse}});
  const MultiLayerNetwork plain(config, {Helpers::cpu});
  const TempFolder folder;
  const Tensor pictures = random_data(config, 2).features;
  const Tensor actual = mirrored(plain, folder).output(pictures);
  const Tensor one = plain.output(pictures);
  const Tensor other = mirror_of(plain.output(mirror_of(pictures)));
  REQUIRE(actual.shape() == one.shape());
  for (Index i = 0; i < actual.size(); ++i) {
    CHECK(actual.at(i) == Approx((one.at(i) + other.at(i)) / 2).margin(1e-12));
  }
}

TEST_CASE("a mirrored model is no backbone for a new head") {
  const TempFolder folder;
  (void)mirrored(classifier(), folder);
  std::filesystem::create_directories(folder / "photos/a");
  const Outcome outcome = folder.lamina("init photos --pretrained both.safetensors --out c.json");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains("give a plain model"));
}

TEST_CASE("a model that cannot be mirrored is refused, and nothing is written") {
  const TempFolder folder;
  (void)mirrored(classifier(), folder);
  MultiLayerNetwork(network_of({4}, {Dense{.n_out = 2}}, DType::float32))
      .save(folder / "flat.safetensors");
  const auto [arguments, cause] = GENERATE(table<std::string, std::string>(
      {{"flat.safetensors out.safetensors", "no left and right"},
       {"both.safetensors out.safetensors", "give the plain model"},
       {"plain.safetensors ./plain.safetensors", "another name"},
       {"plain.safetensors out.onnx", "a step of its own"},
       {"plain.safetensors out.safetensors --with-preprocessing", "export to ONNX"}}));
  const Outcome outcome = folder.lamina("convert --mirrored " + arguments);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains(cause));
  CHECK(!std::filesystem::exists(folder / "out.safetensors"));
}

}  // namespace
}  // namespace lamina::test
