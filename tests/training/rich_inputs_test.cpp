// What `init` makes of a table's dates, categories, empty cells and labels.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "data/column_code.hpp"
#include "data/label_coding.hpp"
#include "loaders/tables/effects.hpp"
#include "loaders/tables/trees.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

/// Tables of under 100 or over 4,000 rows get no trials, which keeps these tests quick.
class RichTable : public Job {
 public:
  MultiLayerNetwork learn(const std::string& table, Index epochs, ProposeOptions options = {}) {
    options.overrides.push_back(fmt::format("training.epochs={}", epochs));
    options.overrides.emplace_back("network.layers[0].n_out=32");
    options.overrides.emplace_back("network.layers[2].n_out=16");
    return trained(init("t.csv", table, options));
  }

  Random random{3};
};

std::string day_of(Index days, bool is_day_first = false) {
  const std::chrono::year_month_day date(std::chrono::sys_days{std::chrono::days(days)});
  const auto month = static_cast<unsigned>(date.month());
  const auto day = static_cast<unsigned>(date.day());
  const int year = static_cast<int>(date.year());
  return is_day_first ? fmt::format("{:02}/{:02}/{}", day, month, year)
                      : fmt::format("{}-{:02}-{:02}", year, month, day);
}

std::vector<double> inputs_for(const ColumnEncoding& column, double value) {
  const CellCoder coder(column);
  std::vector<double> inputs(coder.width());
  const float effect = 0.5;
  coder.write(value, &effect, inputs.data());
  return inputs;
}

TEST_CASE("a number's code is its clipped z-score, its mark and its pieces") {
  const ColumnEncoding column{.scaling = Scaling{2, 1},
                              .code = ColumnCode{.edges = {0, 4, 8, 10},
                                                 .marks_empty = true,
                                                 .centres = {0, 0, 0.5, 0.5, 0.5},
                                                 .weights = {1, 3, 2, 2, 2}}};
  CHECK_THAT(inputs_for(column, 6), Catch::Approx<double>({2.4, 0, 1, 0, -1}));
  CHECK_THAT(inputs_for(column, -1e300), Catch::Approx<double>({-3, 0, -1, -1, -1}));
  CHECK_THAT(inputs_for(column, 1e308), Catch::Approx<double>({3, 0, 1, 1, 1}));
  CHECK(inputs_for(column, std::nan("")) == std::vector<double>{0, 3, 0, 0, 0});
}

TEST_CASE("rare and unseen categories share an input") {
  const ColumnEncoding column{.categories = {"a", "b", "c"},
                              .code = ColumnCode{.common_categories = 1, .effects = {1, 2, 3}}};
  CHECK(inputs_for(column, 0) == std::vector<double>{1, 0, 0.5});
  CHECK(inputs_for(column, 2) == std::vector<double>{0, 1, 0.5});
  CHECK(inputs_for(column, -1) == inputs_for(column, 2));
}

TEST_CASE("a date's parts are those of the calendar") {
  const double leap_day = 19782 + 17.0 / 24;  // a Thursday in 2024, at 17:00
  CHECK(part_of_date(DatePart::month, leap_day) == 1);
  CHECK(part_of_date(DatePart::day, leap_day) == 28);
  CHECK(part_of_date(DatePart::weekday, leap_day) == 3);
  CHECK(part_of_date(DatePart::year_cycle, leap_day) == 59.0 / 366);
  for (int hour = 0; hour < 24; ++hour) {
    CHECK(part_of_date(DatePart::hour, 19782 + hour / 24.0) == hour);
    CHECK(part_of_date(DatePart::hour, -7000 + hour / 24.0) == hour);
  }
}

TEST_CASE("a label's scale is undone, and a prediction stays near the training labels") {
  const LabelScale scale = GENERATE(LabelScale::linear, LabelScale::sqrt, LabelScale::log);
  const LabelCoding coding(scale, {3, 2}, ColumnRange{10, 410});
  for (const double label : {-50.0, 0.0, 10.0, 1e6}) {
    CHECK(coding.undo(coding.apply(label)) == Approx(label).margin(1e-9));
  }
  CHECK(coding.prediction(coding.apply(200)) == Approx(200));
  CHECK(coding.prediction(1e6) == 510);
  CHECK(coding.prediction(-1e6) == 0);
  CHECK(std::isnan(coding.prediction(std::nan(""))));
}

TEST_CASE("trees find a threshold, and pass over noise") {
  Random random(1);
  std::vector<TreeInput> inputs(3);
  Targets targets{1};
  for (Index row = 0; row < 2000; ++row) {
    for (TreeInput& input : inputs) input.values.push_back(random.uniform());
    targets.values.push_back((inputs[1].values.back() > 0.37 ? 1 : 0) + 0.1 * random.normal());
  }
  const TreeFindings found = consult_trees(inputs, targets);
  CHECK(found.gains[1] > 50 * (found.gains[0] + found.gains[2]));
  const auto best =
      std::ranges::max_element(found.thresholds[1], {}, [](const auto& one) { return one.second; });
  CHECK(best->first == Approx(0.37).margin(0.01));
  CHECK(found.unexplained < 0.1);
}

TEST_CASE("no label reaches the effects of its own group") {
  std::vector<Index> categories(40);
  std::vector<Index> groups(40);
  Targets targets{1, std::vector<double>(40)};
  for (Index row = 0; row < 40; ++row) {
    categories[row] = row % 2;
    groups[row] = row / 4;
    targets.values[row] = row % 2 == 0 ? 1 : -1;
  }
  const Effects effects = estimate_effects(categories, 2, targets, groups);
  CHECK(effects.of_categories[0] == Approx(20 / 20.2));
  // Each group sees two rows of a category for each group before it.
  std::set<float> seen;
  for (Index row = 0; row < 40; row += 4) {
    CHECK(effects.of_rows[row] == effects.of_rows[row + 2]);
    seen.insert(effects.of_rows[row]);
  }
  REQUIRE(seen.size() == 10);
  CHECK(*seen.begin() == 0);
  CHECK(*seen.rbegin() == Approx(18 / 18.2));
}

TEST_CASE_METHOD(RichTable, "dates give a trend and the weekday, in the order that they show") {
  const auto sales = [](Index day) { return day + ((day + 19000 + 3) % 7 >= 5 ? 100 : 0); };
  const auto model = learn(
      table_of(
          "day,sales", 98,
          [&](Index row) { return fmt::format("{},{}", day_of(19000 + row, true), sales(row)); }),
      60);
  CHECK(written["data"]["table"]["dates"] == Json{"day"});
  CHECK_THAT(said, Contains("with the day first") && Contains("weekday"));
  // 5 February 2022 was a Saturday, and 2 May is past the training rows.
  const Tensor known = predict(model, "day\n05/02/2022\n").outputs();
  CHECK(said.empty());
  CHECK(known.at(0) == Approx(sales(28)).margin(20));
  const Tensor later = predict(model, "day\n2022-05-07\n2031-01-06\n9999-12-31\n").outputs();
  CHECK_THAT(said, Contains("dates outside those of the training rows") && Contains(": 3;"));
  CHECK(std::ranges::count(said, '\n') == 1);
  CHECK(later.at(0) == Approx(190).margin(40));
  CHECK(later.at(1) == Approx(95).margin(40));
  CHECK(predict(model, "day\n02/05/2022\n02/25/2022\n").outputs().at(0) == Approx(known.at(0)));
  CHECK_THAT(said, Contains("the other order") && Contains("read as 2022-02-05"));
  std::istringstream stream("day\n02/25/2022\n");
  CHECK_THAT(input_error_of([&] { (void)predict_files(model, {"-"}, {.stream = &stream}); }),
             Contains("no date with the day first"));
}

TEST_CASE_METHOD(RichTable, "a date whose order nothing shows is refused with the key") {
  const std::string table = table_of("when,y", 30, [](Index row) {
    return fmt::format("{}/{}/2020,{}.5", row % 11 + 1, row % 7 + 1, row);
  });
  CHECK_THAT(input_error_of([&] { (void)init("t.csv", table); }),
             Contains("line 9") && Contains("data.table.date_order"));
  (void)init("t.csv", table, {.overrides = {"data.table.date_order=month_first"}});
  CHECK_THAT(said, Contains("with the month first"));
  CHECK_THAT(input_error_of([&] {
               (void)init(
                   "t.csv", table,
                   {.overrides = {"data.table.inputs=plain", R"(data.table.dates=["when"])"}});
             }),
             Contains(R"(data.table.inputs to be "rich")"));
}

TEST_CASE_METHOD(RichTable, "an empty cell is a signal of its own") {
  const auto table = [&] {
    return table_of("x,noise,y", 90, [&](Index row) {
      const std::string x = row % 3 == 0 ? "" : fmt::to_string(random.normal());
      return fmt::format("{},{},{}", x, random.normal(), x.empty() ? "gone" : "here");
    });
  };
  const auto model = learn(table(), 90);
  CHECK(score(model, table()).accuracy() > 0.95);
}

TEST_CASE_METHOD(RichTable, "thousands of categories cost few inputs, and flatter no figure") {
  const bool has_signal = GENERATE(true, false);
  const auto table = [&] {
    return table_of("shop,y", 9000, [&](Index /*row*/) {
      const Index shop = random.below(1500);
      const double effect = has_signal ? Random(shop).normal() : 0;
      return fmt::format("s{},{}", shop, effect + 0.3 * random.normal());
    });
  };
  const auto model = learn(table(), 12);
  CHECK(model.config().input.elements() == 130);
  const Evaluation held_out = evaluate(model, Config::load(*this / "c.json").data);
  const Evaluation fresh = score(model, table() + "new,0\n");
  CHECK_THAT(said, Contains("in no training row"));
  CHECK(held_out.rmse() > 0.97 * fresh.rmse());
  CHECK(fresh.rmse() < (has_signal ? 0.5 : 0.31));
}

TEST_CASE_METHOD(RichTable, "a network cannot work a held-out label out from its category") {
  const auto model = learn(
      table_of(
          "k,y", 400,
          [&](Index /*row*/) { return fmt::format("k{},{}", random.below(130), random.normal()); }),
      60, {.overrides = {"data.table.inputs=rich"}});
  CHECK(evaluate(model, Config::load(*this / "c.json").data).r2() < 0.05);
}

TEST_CASE_METHOD(RichTable, "weights bring the inputs that they were trained on") {
  const auto table = [&](double spread) {
    return table_of("x,y", 40, [&](Index row) {
      return fmt::format("{},{}.5", spread * random.normal(), row);
    });
  };
  const auto first = learn(table(1), 1);
  first.save(*this / "first.safetensors");
  const auto second = learn(table(5), 1, {.overrides = {"training.weights=first.safetensors"}});
  CHECK(second.preprocessing() == first.preprocessing());
  const auto third =
      learn(table_of("x,z", 40, [](Index row) { return fmt::format("0.{},{}.5", row, 900 + row); }),
            1, {.overrides = {"training.weights=first.safetensors"}});
  CHECK(third.class_names() == std::vector<std::string>{"z"});
  CHECK(predict(third, "x\n0.5\n").outputs().at(0) == Approx(920).margin(30));
}

TEST_CASE_METHOD(RichTable, "only dates are taken as dates") {
  (void)init("t.csv", table_of("stamp,packed,lap,part,version,born,y", 60, [](Index row) {
               return fmt::format(
                   "\"Wed, {} Aug 2021 10:00:00 GMT\",{}0115,{}:30,{}-11,1.{}.{},25/03/{},{}.5",
                   row % 28 + 1, 1950 + row, row, 3000 + 97 * row, row % 12 + 1, row % 5 + 10,
                   40 + row % 40, row * row % 7);
             }));
  CHECK(written["data"]["table"]["dates"] == Json{"stamp", "packed", "born"});
  CHECK_THAT(said, Contains("read as 2040-03-25"));
}

TEST_CASE_METHOD(RichTable, "a skewed label is learnt on its own scale, and judged in its units") {
  std::vector<double> labels;
  const std::string table = table_of("x,y", 5000, [&](Index /*row*/) {
    const double x = random.normal();
    return fmt::format("{},{}", x, labels.emplace_back(std::exp(2 * x + 0.05 * random.normal())));
  });
  const auto model = learn(table, 6);
  CHECK(written["data"]["table"]["label_scale"] == "log");
  const Tensor outputs = predict(model, table).outputs();
  double squares = 0;
  for (Index row = 0; row < 5000; ++row) squares += std::pow(outputs.at(row) - labels[row], 2);
  CHECK(score(model, table).rmse() == Approx(std::sqrt(squares / 5000)).epsilon(1e-4));
  const Tensor some = predict(model, "x\n-1\n1e12\n").outputs();
  CHECK(some.at(0) == Approx(std::exp(-2)).epsilon(0.2));
  CHECK(some.at(1) <= 1.2501 * std::ranges::max(labels));
}

TEST_CASE_METHOD(RichTable, "a table may have several labels") {
  const std::string table = table_of("x,up,down,low,high,kind", 90, [&](Index row) {
    return fmt::format("{},{},{},{},{},k{}", (row * 7) % 90, 1000 + 10 * (row * 7 % 90),
                       row == 5 ? "" : fmt::to_string(-(row * 7 % 90)),
                       row * 7 % 90 < 60 ? "yes" : "no", row * 7 % 90 > 30 ? 1 : 0, row % 3);
  });
  ProposeOptions options;
  SECTION("numbers") {
    options.overrides = {R"(data.table.ignore=["low", "high", "kind"])"};
    options.label = "up";
    options.more_labels = {"down"};
    const auto model = learn(table, 40, options);
    CHECK(model.class_names() == std::vector<std::string>{"up", "down"});
    const Tensor outputs = predict(model, "x\n45\n").outputs();
    CHECK(outputs.at(0) == Approx(1450).margin(50));
    CHECK(outputs.at(1) == Approx(-45).margin(5));
    CHECK(score(model, table).examples() == 89);
  }
  SECTION("yes or no") {
    options.overrides = {R"(data.table.ignore=["up", "down", "kind"])"};
    options.label = "low";
    options.more_labels = {"high"};
    const Evaluation evaluation = score(learn(table, 40, options), table);
    CHECK(evaluation.is_multi_label());
    CHECK(evaluation.f1() > 0.9);
  }
  SECTION("not classes") {
    options.label = "up";
    options.more_labels = {"kind"};
    CHECK_THAT(input_error_of([&] { (void)init("t.csv", table, options); }),
               Contains("must be the only label"));
  }
}

TEST_CASE_METHOD(RichTable, "twenty rows, and a class with one example, train with a warning") {
  const Config config = init(
      "t.csv",
      table_of("x,y", 20,
               [](Index row) {
                 return fmt::format("{}.5,{}", row, row == 7 ? "odd" : row < 10 ? "low" : "high");
               }),
      {.overrides = {"training.epochs=2"}});
  const std::string warnings = fmt::to_string(fmt::join(open_data(config).warnings, "\n"));
  CHECK_THAT(warnings, Contains("only 20 rows") && Contains("only one example") && Contains("odd"));
  CHECK(trained(config).class_names().size() == 3);
}

TEST_CASE_METHOD(RichTable, "a trial finds that a small table is linear") {
  const std::string table = table_of("a,b,c,d,e,f,y", 100, [&](Index /*row*/) {
    std::string line;
    double sum = 0.01 * random.normal();
    for (int column = 0; column < 6; ++column) {
      const double x = random.normal();
      line += fmt::format("{},", x);
      sum += x;
    }
    return line + fmt::to_string(sum);
  });
  (void)init("t.csv", table);
  CHECK(written["data"]["table"]["inputs"] == "smooth");
}

TEST_CASE("a stored ensemble of rich inputs predicts as it did") {
  const auto model =
      MultiLayerNetwork::load(source_path("tests/fixtures/model_v3_table.safetensors"));
  const auto price = [&](const char* day, const char* size, const char* shop) {
    return predict_row(model, {{"day", day}, {"size", size}, {"shop", shop}}).at(0);
  };
  CHECK(price("05/03/2021 14:00", "61.5", "s3") == Approx(7050.7856).epsilon(1e-5));
  CHECK(price("", "", "s44") == Approx(9009.218).epsilon(1e-5));
  CHECK(price("2040-01-01", "1e9", "new") == Approx(29399.719).epsilon(1e-5));
}

}  // namespace
}  // namespace lamina::test
