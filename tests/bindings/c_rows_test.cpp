#include <fmt/core.h>

#include <cmath>

#include "tests/bindings/c_api.hpp"
#include "tests/support/files.hpp"

namespace lamina::test::c {
namespace {

/// A small table, in memory and as the text of a CSV.
struct Flats {
  Flats() {
    const char* names[] = {"Bern", "Thun", nullptr, "Biel"};
    for (int row = 0; row < 60; ++row) {
      areas.push_back(row % 7 == 3 ? std::nan("") : 30.125 + row * 17 % 53);
      towns.push_back(names[row * 5 % 11 % 4]);
      prices.push_back(1000 + row * 17 % 53 * 20 + row * 5 % 11 % 4 * 100);
      csv += fmt::format("{},{},{}\n", row % 7 == 3 ? "" : fmt::format("{}", areas.back()),
                         towns.back() == nullptr ? "" : towns.back(), prices.back());
    }
    columns = {{"area", LAMINA_FLOAT64, areas.data()},
               {"town", LAMINA_TEXT, static_cast<const void*>(towns.data())},
               {"price", LAMINA_INT32, prices.data()}};
    rows = {columns.data(), 3, 60};
  }

  [[nodiscard]] Network train(const char* options) const {
    const std::string config =
        Result(lamina_propose_rows, &rows, options, nullptr).json()["config"].dump();
    lamina_network* network = nullptr;
    ok(lamina_train_rows(config.c_str(), &rows, nullptr, nullptr, nullptr, &network));
    return {network, lamina_network_free};
  }

  std::vector<double> areas;
  std::vector<const char*> towns;
  std::vector<std::int32_t> prices;
  std::string csv = "area,town,price\n";
  std::vector<lamina_column> columns;
  lamina_rows rows{};
};

constexpr const char* short_run =
    R"({"label": "price", "overrides": ["training.epochs=3", "training.members=2"]})";

TEST_CASE("rows in memory give the model and the predictions of their CSV") {
  const Flats flats;
  const TempFolder folder;
  folder.write("flats.csv", flats.csv);
  folder.run(
      "init flats.csv --label price --out flats.json --set training.epochs=3 "
      "--set training.members=2");
  folder.run("train flats.json --out run");
  const Network network = flats.train(short_run);
  CHECK(bytes_of(network) == read_file(folder / "run/model.safetensors"));

  const std::string file = folder / "flats.csv";
  const char* paths[] = {file.c_str()};
  CHECK(
      Result(lamina_network_predict_rows, network.get(), &flats.rows, nullptr, nullptr).values() ==
      Result(lamina_network_predict_files, network.get(), paths, 1, nullptr, nullptr).values());
  CHECK(Result(lamina_network_evaluate_rows, network.get(), &flats.rows, nullptr, nullptr).json() ==
        Result(lamina_network_evaluate_files, network.get(), paths[0], nullptr, nullptr).json());
}

TEST_CASE("every row in memory is an example, and numbers have a decimal point") {
  const Network network = Flats().train(short_run);
  const auto predict = [&](std::vector<double> areas, std::vector<const char*> towns,
                           const char* remark) {
    const std::vector remarks(areas.size(), remark);
    const lamina_column columns[] = {
        {"area", LAMINA_FLOAT64, areas.data()},
        {"town", LAMINA_TEXT, static_cast<const void*>(towns.data())},
        {"remark", LAMINA_TEXT, static_cast<const void*>(remarks.data())}};
    const lamina_rows rows{columns, 3, std::ssize(areas)};
    return Result(lamina_network_predict_rows, network.get(), &rows, nullptr, nullptr).values();
  };
  const std::vector all =
      predict({std::nan(""), 31.125, 40.125, 71.25}, {nullptr, "Bern", "Bern", "Total"}, nullptr);
  REQUIRE(all.size() == 4);
  CHECK(std::isfinite(all[0] + all[3]));
  CHECK(predict({31.125}, {"Bern"}, "2,5") == std::vector{all[1]});
}

TEST_CASE("bad rows are refused by name") {
  Flats flats;
  const Network network = flats.train(short_run);
  std::string expected;
  SECTION("no rows") { flats.rows.row_count = 0, expected = "no rows"; }
  SECTION("too many") { flats.rows.row_count = INT64_MAX, expected = "past the limit"; }
  SECTION("count") { flats.rows.column_count = -1, expected = "count of columns"; }
  SECTION("name") { flats.columns[1].name = nullptr, expected = "columns[1]: its name is NULL"; }
  SECTION("values") { flats.columns[0].values = nullptr, expected = "columns[0]: its values"; }
  SECTION("type") { flats.columns[0].dtype = 0, expected = "columns[0]: its dtype"; }
  SECTION("column") { flats.columns[0].name = "aera", expected = R"(no column "area")"; }
  SECTION("encoding") { flats.towns[5] = "Z\xfcrich", expected = R"(row 5, column "town")"; }
  lamina_result* result = nullptr;
  CHECK_THAT(
      refusal(lamina_network_predict_rows(network.get(), &flats.rows, nullptr, nullptr, &result)),
      Catch::Contains(expected));
}

TEST_CASE("a run on rows that is cancelled gives no model") {
  const Flats flats;
  const std::string config =
      Result(lamina_propose_rows, &flats.rows, short_run, nullptr).json()["config"].dump();
  const Monitor monitor(LAMINA_EVENT_STEP, [](const lamina_event&) { return true; });
  lamina_network* network = nullptr;
  CHECK(lamina_train_rows(config.c_str(), &flats.rows, nullptr, monitor.get(), nullptr, &network) ==
        LAMINA_CANCELLED);
  CHECK(network == nullptr);
}

}  // namespace
}  // namespace lamina::test::c
