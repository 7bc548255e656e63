// Tables with enough rows for `init` to try several networks.

#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

using Names = std::vector<std::string>;

struct TriedTables : TempFolder {
  [[nodiscard]] Json run_json(const std::string& arguments) const {
    return Json::parse(run(arguments + " --json"));
  }
};

TEST_CASE_METHOD(TriedTables, "init writes configs that learn classes and numbers from 100 rows") {
  Random random(3);
  std::string text = "PassengerId;name;day;size;colour;kind;price\n";
  for (Index i = 0; i < 100; ++i) {
    const Index size = random.below(100);
    const bool is_red = random.below(2) == 0;
    text += fmt::format("{};n{};{}.01.2024;{},5;{};{};{}\n", 7 * i, i, 10 + i % 9, size,
                        i == 0   ? ""
                        : is_red ? "red"
                                 : "blue",
                        size < 50 ? "small" : "large", 1000 * size + (is_red ? 50000 : 0));
  }
  write("t.csv", text);
  const Json found = run_json("init t.csv --out c.json");
  CHECK(found["task"] == "regression");
  CHECK(found["ignored"] == Names{"PassengerId", "name"});
  CHECK(found["dates"] == Names{"day"});
  CHECK(found["empty_cells"] == 1);
  (void)run("train c.json --out price --set training.epochs=40");
  CHECK(run_json("eval price/model.safetensors c.json")["r2"] > 0.9);

  CHECK_THAT(run("init t.csv --out c.json --label kind"),
             Contains("2 classes") && Contains("looks like an id"));
  (void)run("train c.json --out kind --set training.epochs=40");
  CHECK(run_json("eval kind/model.safetensors c.json")["accuracy"] >= 0.9);
  write("new.csv", "price,colour,size,day\n5000,green,5,12.01.2024\n");
  CHECK(run_json("predict kind/model.safetensors new.csv")["predictions"][0]["top"][0]["class"] ==
        "small");
  CHECK_THAT(lamina("predict kind/model.safetensors new.csv").err, Contains("ignored: 1"));
  const Outcome misspelt = lamina("init t.csv --out c.json --label prize");
  CHECK(misspelt.status == 2);
  CHECK_THAT(misspelt.err, Contains("mean \"price\"") && Contains("\"colour\""));
}

TEST_CASE_METHOD(TriedTables, "init keeps the hidden layers where no straight line will do") {
  Random random(4);
  std::string text = "a,b,label\n";
  for (Index i = 0; i < 120; ++i) {
    const double a = random.normal();
    const double b = random.normal();
    text += fmt::format("{},{},{}\n", a, b, a * b > 0 ? "same" : "opposite");
  }
  write("t.csv", text);
  (void)run("init t.csv --out c.json");
  (void)run("train c.json --out run --set training.epochs=100");
  CHECK(run_json("eval run/model.safetensors c.json")["accuracy"] >= 0.85);
}

}  // namespace
}  // namespace lamina::test
