#include <fmt/core.h>

#include <algorithm>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include <lamina/layers.hpp>
#include <lamina/loaders.hpp>
#include "core/json.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

/// 40 rows, of which 10 are held out for validation, and 4 more in a test file.
class ThreeSets : public TempFolder {
 public:
  ThreeSets() {
    std::string rows = "x,y\n";
    for (Index i = 0; i < 40; ++i) rows += fmt::format("{},{}\n", i, i < 20 ? "low" : "high");
    write("t.csv", rows);
    write("test.txt", "y,x\nlow,1\nlow,2\nhigh,38\nhigh,39\n");
    write("c.json", R"({
      "network": {"input": [1], "layers": [{"type": "output", "n_out": 2}]},
      "training": {"batch_size": 8},
      "data": {"train": {"type": "csv", "path": "t.csv", "label": "y"},
               "validation": {"type": "split", "fraction": 0.25},
               "test": {"type": "csv", "path": "test.txt", "label": "y"}}})");
  }

  [[nodiscard]] Config config() const { return Config::load(*this / "c.json"); }
};

TEST_CASE_METHOD(ThreeSets, "each data set is opened once and serves every epoch") {
  const Config sets = config();
  MultiLayerNetwork network(sets.network);
  const DataIterators data = open_data_sets(network, sets);
  const auto again = evaluation_batches(network, sets.data, Subset::validation);
  std::filesystem::remove(*this / "t.csv");
  std::filesystem::remove(*this / "test.txt");
  CHECK(network.class_names() == std::vector<std::string>{"high", "low"});
  for (Index epoch = 1; epoch <= 2; ++epoch) {
    network.fit(*data.train);
    CHECK(network.iteration() == 4 * epoch);
    CHECK(network.evaluate(*data.validation).examples() == 10);
    CHECK(network.evaluate(*data.validation).score() == network.evaluate(*again).score());
    CHECK(network.evaluate(*data.test).examples() == 4);
  }
}

TEST_CASE_METHOD(ThreeSets, "evaluate takes the set that is named") {
  Config sets = config();
  MultiLayerNetwork network(sets.network);
  (void)open_data_sets(network, sets);
  CHECK(evaluate(network, sets.data).examples() == 4);
  CHECK(evaluate(network, sets.data, Subset::test).examples() == 4);
  CHECK(evaluate(network, sets.data, Subset::validation).examples() == 10);
  CHECK(evaluate(network, sets.data, Subset::train).examples() == 30);
  sets.data.test.reset();
  CHECK(evaluate(network, sets.data).examples() == 10);
  CHECK(open_data_sets(network, sets).test == nullptr);
  CHECK_THAT(input_error_of([&] { (void)evaluate(network, sets.data, Subset::test); }),
             Contains("data.test: there is no such set"));

  CHECK_FALSE(data_source_at(*this / "c.json"));
  CHECK(evaluate(network, {.train = data_source_at(*this / "test.txt")}).examples() == 4);
}

TEST_CASE("the training data settles a task that the loss leaves open") {
  const TempFolder folder;
  write_npy(folder / "x.npy", Tensor({2, 1}));
  const auto kind_after = [&](std::string_view loss, const Tensor& labels) {
    write_npy(folder / "y.npy", labels);
    folder.write("c.json", fmt::format(R"({{
      "network": {{"input": [1], "layers": [
        {{"type": "output", "n_out": 2, "activation": "identity", "loss": "{}"}}]}},
      "data": {{"train": {{"type": "npy", "features": "x.npy", "labels": "y.npy"}}}}}})",
                                       loss));
    const Config config = Config::load(folder / "c.json");
    MultiLayerNetwork network(config.network);
    (void)open_data_sets(network, config);
    return network.task().kind();
  };
  const Tensor targets({2, 2}, std::vector<float>{1, 0, 1, 1});
  CHECK(kind_after("mae", targets) == TaskKind::regression);
  CHECK(kind_after("mse", Tensor({2}, std::vector<Index>{1, 0})) == TaskKind::classification);
  CHECK(kind_after("binary_cross_entropy", targets) == TaskKind::multi_label);
}

TEST_CASE_METHOD(ThreeSets, "a table's label is a number for any loss that measures an error") {
  write("t.csv", "x,y\n0,100\n1,300\n");
  Config numbers = config();
  numbers.data.validation = numbers.data.test = std::nullopt;
  numbers.network.layers = {{Dense{.n_out = 1}}, {LossLayer{.loss = Loss::huber}}};
  MultiLayerNetwork network(numbers.network);
  (void)open_data_sets(network, numbers);
  const Tensor outputs = predict_cells(network, {{"x", 0.5}});
  CHECK(outputs.at(0) == 200);
  CHECK(evaluate(network, numbers.data).is_regression());
  CHECK_THAT(input_error_of([&] { (void)top_classes(network, outputs); }), Contains("no classes"));
}

TEST_CASE("a network with a class at each position trains on arrays, and predicts their shape") {
  const TempFolder folder;
  write_npy(folder / "x.npy", Tensor({4, 1, 1, 2}));
  write_npy(folder / "y.npy", Tensor({4, 1, 2}, std::vector<Index>{0, -1, 1, 1, -1, -1, 1, 0}));
  folder.write("c.json", R"({
    "network": {"input": [1, 1, 2],
                "layers": [{"type": "conv2d", "n_out": 2, "kernel": 1}, {"type": "loss"}]},
    "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"},
             "validation": {"type": "split", "fraction": 0.25}}})");
  const Config config = Config::load(folder / "c.json");
  MultiLayerNetwork network(config.network);
  const DataIterators data = open_data_sets(network, config);

  folder.write("p/0/a.png", png_of(Picture({1, 2}, 1)));
  const Predictions predictions = predict_files(network, {folder / "x.npy", folder / "p"});
  CHECK(predictions.outputs().shape() == Shape{5, 2, 1, 2});
  CHECK_THAT(predictions.to_text(), Contains("a.png\t0.5\t0.5\t0.5\t0.5\n"));
  CHECK_THAT(predictions.to_csv(), Catch::StartsWith("file,row,value,value_2,value_3,value_4\n"));
  CHECK(parse_json(predictions.to_json())["predictions"][0]["shape"] == Json{2, 1, 2});
  CHECK_THAT(input_error_of([&] { (void)top_classes(network, predictions.outputs()); }),
             Contains("a class at each position"));
  CHECK_THAT(
      input_error_of([&] { (void)evaluate(network, {.test = data_source_at(folder / "p")}); }),
      Contains("one for each position"));

  network.fit(*data.train);
  CHECK(network.iteration() == 1);
  CHECK(network.evaluate(*data.validation).examples() == 1);
}

TEST_CASE("a split keeps examples with no label apart from the classes") {
  const TempFolder folder;
  write_npy(folder / "x.npy", Tensor({6, 2}));
  write_npy(folder / "y.npy", Tensor({6}, std::vector<Index>{0, -1, 1, 1, -1, 0}));
  folder.write("c.json", R"({
    "network": {"input": [2], "layers": [{"type": "dense", "n_out": 2}, {"type": "loss"}]},
    "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"},
             "validation": {"type": "split", "fraction": 0.5}}})");
  const Config config = Config::load(folder / "c.json");
  MultiLayerNetwork network(config.network);
  DataSet batch;
  REQUIRE(open_data_sets(network, config).validation->next(batch));
  CHECK(std::ranges::is_permutation(batch.labels.values<Index>(), std::vector<Index>{-1, 0, 1}));
}

TEST_CASE("the progress and the warnings of opening images go to callbacks") {
  const TempFolder folder;
  const std::string png = png_of(painted({4, 4}, 1, [](Index y, Index, Index) { return y; }));
  for (const char* name : {"p/0/a.png", "p/1/a.png"}) folder.write(name, png);
  folder.write("p/1/cut.png", png.substr(0, 40));
  const MultiLayerNetwork network(NetworkConfig::from_json(
      R"({"input": [1, 4, 4], "layers": [{"type": "output", "n_out": 2}]})"));
  DataConfig data{.train = data_source_at(folder / "p")};
  CHECK_THROWS_AS(evaluate(network, data), UnreadableImages);
  data.images.unreadable = Unreadable::skip;
  std::vector<std::string> heard;
  const DataCallbacks callbacks{
      [&](Index done, Index total) { heard.push_back(fmt::format("{} of {}", done, total)); },
      [&](const std::string& warning) { heard.push_back(warning); }};
  CHECK(evaluate(network, data, {}, callbacks).examples() == 2);
  REQUIRE(heard.size() == 3);
  CHECK(heard[0] == "3 of 3");
  CHECK_THAT(heard[1], Contains("cut.png"));
  CHECK(heard[2] == "skipped 1 unreadable image");
}

}  // namespace
}  // namespace lamina::test
