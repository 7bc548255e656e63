#include <fmt/core.h>

#include <catch2/catch.hpp>

#include <lamina/loaders.hpp>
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
