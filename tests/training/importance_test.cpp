// The report's ranking of a table's columns.

#include "training/report/importance.hpp"

#include <cmath>

#include "tests/training/jobs.hpp"

namespace lamina::test::importance {
namespace {

using training::Importance;
using training::JudgedNetwork;
using training::measure_importance;

bool never() { return false; }

/// y = 2 * strong + (1 if kind is b, or else -1), and the other columns are noise.
std::string weighted_sum(Index noises) {
  Random random(3);
  std::string header = "kind,<b>strong";
  for (Index i = 0; i < noises; ++i) header += fmt::format(",noise{}", i);
  return table_of(header + ",y", 1000, [&](Index row) {
    const double strong = random.normal();
    std::string line = fmt::format("{},{:.3f}", row % 2 == 0 ? "a" : "b", strong);
    for (Index i = 0; i < noises; ++i) line += fmt::format(",{:.3f}", random.normal());
    return fmt::format("{},{:.3f}", line, 2 * strong + (row % 2 == 0 ? -1 : 1));
  });
}

/// Of a config's data, with a linear network that has yet to be given its weights.
class LinearModel : public Job {
 public:
  LinearModel() {
    write("t.csv", weighted_sum(1));
    write("c.json", R"({"network": {"input": [4], "layers": [
        {"type": "output", "n_out": 1, "activation": "identity", "loss": "mse"}]},
      "data": {"train": {"type": "csv", "path": "t.csv", "label": "y"},
               "validation": {"type": "split", "fraction": 0.4}, "test": {"type": "split"}}})");
    config = Config::load(*this / "c.json", {"runtime.threads=1"});
    data = open_data(config);
    sets = training::run_data_of(data, config, nullptr, 1);
  }

  [[nodiscard]] MultiLayerNetwork with_weights(const std::vector<float>& weights) const {
    MultiLayerNetwork network(config.network, config.runtime);
    network.set_parameter("0.weight", Tensor(network.parameter("0.weight").shape(), weights));
    return network;
  }

  [[nodiscard]] Importance measure(const std::vector<JudgedNetwork>& networks) const {
    return measure_importance(data.preprocessing.table, networks, never).value();
  }

  Config config;
  OpenedData data;
  training::RunData sets;
};

TEST_CASE_METHOD(LinearModel, "shuffling a term of an exact model costs twice its variance") {
  const float unit = 1 / std::sqrt(5.0F);  // the label's variance is 5
  const float first =
      data.preprocessing.table.value().columns[0].categories[0] == "b" ? unit : -unit;
  const MultiLayerNetwork network = with_weights({first, -first, 2 * unit, 0});
  const std::vector<std::byte> before = network.to_bytes();
  const Importance found = measure({{network, *sets.validation}});
  CHECK(found.examples == 400);
  CHECK(found.loss == Approx(network.evaluate(*sets.validation->batches()).score()).margin(1e-6));
  REQUIRE(found.columns.size() == 3);
  CHECK(found.columns[0].name == "<b>strong");
  CHECK(found.columns[0].rise == Approx(2 * 4 / 5.0).epsilon(0.15));
  CHECK(found.columns[0].spread > 0);
  CHECK(found.columns[1].name == "kind");
  CHECK(found.columns[1].rise == Approx(2 * 1 / 5.0).epsilon(0.15));
  CHECK(found.columns[2].rise == 0);
  CHECK(measure({{network, *sets.validation}}).columns[0].rise == found.columns[0].rise);
  CHECK((network.to_bytes() == before));

  // A member that reads nothing adds examples, and no rise.
  const MultiLayerNetwork blind = with_weights({0, 0, 0, 0});
  const std::vector<JudgedNetwork> members{{network, *sets.validation}, {blind, *sets.test}};
  CHECK(measure(members).examples == 600);
  CHECK(measure(members).columns[0].rise == Approx(found.columns[0].rise * 400 / 600));
  CHECK_FALSE(measure_importance(data.preprocessing.table, members, [] { return true; }));
}

TEST_CASE_METHOD(Job, "a finished run's report ranks the columns, with their names as text") {
  (void)trained(init("t.csv", weighted_sum(21), {.overrides = {"training.epochs=5"}}));
  const std::string page = report();
  CHECK_THAT(page, Contains("And 3 more") && !Contains("<b>strong"));
  CHECK(page.find("<td>&lt;b&gt;strong") < page.find("<td>kind"));
  CHECK(page.find("<td>kind") < page.find("<td>noise"));
}

TEST_CASE_METHOD(Job, "the columns of series of different lengths are ranked") {
  Random random(4);
  std::string table = "id,noise,level,y\n";
  for (Index n = 0; n < 40; ++n) {
    for (Index t = 0; t < 4 + n % 9; ++t) {
      table += fmt::format("s{},{:.2f},{:.2f},{}\n", n, random.normal(),
                           random.normal() + (n % 2 == 0 ? 2 : -2), n % 2);
    }
  }
  (void)trained(init("t.csv", table, {.overrides = {"training.epochs=8"}, .sequence = "id"}));
  const std::string page = report();
  CHECK_THAT(page, Contains("<td>noise"));
  CHECK(page.find("<td>level") < page.find("<td>noise"));
}

}  // namespace
}  // namespace lamina::test::importance
