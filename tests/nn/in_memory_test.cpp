// Models and data that never touch a file.

#include <algorithm>
#include <numeric>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

TEST_CASE("a model's bytes are those of its file, and load whole") {
  const TempFolder folder;
  MultiLayerNetwork network(network_of({1, 4, 4}, {BatchNorm{}}));
  network.set_class_names({"a", "b", "c"});
  network.set_preprocessing({.images = ImagePreprocessing{.mean = {0.5}, .std = {2}}});
  network.fit(random_data(network.config(), 3));
  network.save(folder / "m.safetensors");
  const std::string file = read_file(folder / "m.safetensors");
  const std::vector<std::byte> bytes = network.to_bytes();
  CHECK(std::ranges::equal(bytes, std::as_bytes(std::span(file))));
  const auto model = MultiLayerNetwork::from_bytes(bytes);
  CHECK(model.preprocessing() == network.preprocessing());
  CHECK(model.to_bytes() == bytes);
}

TEST_CASE("a model's bytes that are cut anywhere, or changed, are refused") {
  std::vector<std::byte> bytes = MultiLayerNetwork(network_of({2}, {})).to_bytes();
  const auto error_for = [&](std::size_t count) {
    return input_error_of(
        [&] { (void)MultiLayerNetwork::from_bytes(std::span(bytes).first(count)); });
  };
  for (std::size_t count = 0; count < bytes.size(); ++count) {
    CHECK_THAT(error_for(count), Catch::StartsWith("the model's bytes: "));
  }
  CHECK_THAT(error_for(bytes.size() - 1),
             Contains("truncated") && Contains(" of " + std::to_string(bytes.size()) + " bytes"));
  bytes.back() ^= std::byte{1};
  CHECK_THAT(error_for(bytes.size()), Contains("checksum"));
}

TEST_CASE("preprocessing that cannot give the network's input is refused") {
  MultiLayerNetwork network(network_of({1, 4, 4}, {}));
  const auto error_for = [&](const ImagePreprocessing& images) {
    return input_error_of([&] { network.set_preprocessing({.images = images}); });
  };
  CHECK_THAT(error_for({.mean = {0, 0, 0}}), Contains("3 values"));
  CHECK_THAT(error_for({.std = {0}}), Contains("std"));
  CHECK(network.preprocessing() == Preprocessing{});
}

TEST_CASE("views of the caller's buffers train and evaluate as a DataSet does") {
  MultiLayerNetwork owned(network_of({3}, {}));
  MultiLayerNetwork viewed = owned.clone();
  const DataSet data = random_data(owned.config(), 7);
  const std::vector<double> buffer = values_of(data.features);
  const TensorView features({7, 3}, buffer.data());
  CHECK(viewed.fit(features, data.labels) == owned.fit(data));

  InMemoryIterator copies(data, {.batch_size = 3});
  ViewIterator views(features, data.labels, {.batch_size = 3});
  owned.fit(copies, 2);
  viewed.fit(views, 2);
  CHECK(viewed.to_bytes() == owned.to_bytes());
  CHECK(viewed.evaluate(features, data.labels).to_json() == owned.evaluate(data).to_json());
}

TEST_CASE("an output goes into the caller's tensor, unless that holds the features") {
  const MultiLayerNetwork network(network_of({3}, {}));
  Tensor features = random_data(network.config(), 4).features;
  Tensor result({9}, DType::uint8);
  network.output(features, result);
  CHECK(result == network.output(features));
  CHECK_THAT(input_error_of([&] { network.output(features.rows(1, 2), features); }),
             Contains("holds the features"));
}

// The sanitized build of this test is what would catch a read of freed memory.
TEST_CASE("what a temporary hands out outlives it") {
  const auto make = [] { return MultiLayerNetwork(network_of({3}, {})); };
  const DataSet data = random_data(make().config(), 2);
  double sum = 0;
  for (const double p : make().output(data.features).values<double>()) sum += p;
  for (const double p : make().output(data.features).rows(1, 1).values<double>()) sum += p;
  for (const double p : make().output(data.features).view().values<double>()) sum += p;
  CHECK(sum == Approx(5));

  Index count = 0;
  for (const Index size : make().output(data.features).shape()) count += size;
  for (const auto& cell : make().evaluate(data).confusion()) count += cell.second;
  for (const std::string& name : make().class_names()) count += std::ssize(name);
  for (const std::byte byte : Tensor({2}, std::vector<std::uint8_t>{4, 5}).bytes()) {
    count += std::to_integer<Index>(byte);
  }
  CHECK(count == 5 + 2 + 3 + 9);
}

TEST_CASE("a tensor is reshaped without moving its values") {
  Tensor tensor({2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6});
  const float* first = tensor.values<float>().data();
  CHECK(tensor.reshape({3, 1, 2}).values<float>().data() == first);
  CHECK(tensor.shape() == Shape{3, 1, 2});
  CHECK_THAT(input_error_of([&] { tensor.reshape({4}); }),
             Contains("6 values") && Contains("takes 4"));
}

TEST_CASE("a pool's stride is written as a convolution's is") {
  const auto output_of = [](const Pool2D& pool) {
    return Graph(network_of({1, 6, 6}, {pool})).layers().front().output_shape;
  };
  CHECK(output_of({.kernel = 2, .stride = {1, 4}}) == Shape{1, 5, 2});
  CHECK(output_of({.kernel = 2, .stride = 1}) == Shape{1, 5, 5});
  CHECK(output_of({.kernel = 2, .stride = {}}) == Shape{1, 3, 3});
}

}  // namespace
}  // namespace lamina::test
