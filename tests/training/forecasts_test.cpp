// A table that is one series, to continue.

#include <chrono>
#include <cmath>
#include <set>

#include "tests/training/jobs.hpp"

namespace lamina::test::forecasts {
namespace {

/// The day 0 is a Monday.
std::string date_of(Index day) {
  using namespace std::chrono;
  const year_month_day date(sys_days(2024y / 1 / 1) + days(day));
  return fmt::format("{}-{:02}-{:02}", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()});
}

/// A trend, and a peak on Saturdays.
double sales_on(Index day) { return 500 + static_cast<double>(day) + (day % 7 == 5 ? 30 : 0); }

std::string sales(Index first, Index days, const std::set<Index>& missing = {}) {
  std::string text = "date,sales\n";
  for (Index day = first; day < first + days; ++day) {
    if (!missing.contains(day)) text += fmt::format("{},{}\n", date_of(day), sales_on(day));
  }
  return text;
}

ProposeOptions ahead(Index horizon, Overrides overrides = {"training.epochs=60"}) {
  return {.overrides = std::move(overrides), .forecast = horizon};
}

TEST_CASE_METHOD(Job, "a forecast follows a trend past its training data") {
  const Config config = init("t.csv", sales(0, 150, {40, 41}), ahead(3));
  CHECK_THAT(said, Contains("in steps of 1 day") &&
                       Contains("missing dates, bridged: 2; the first comes after \"2024-02-09\""));
  const MultiLayerNetwork model = trained(config);
  const Tensor next = predict(model, sales(1000, 40)).outputs();
  REQUIRE(next.shape() == Shape{1, 3});
  for (Index i = 0; i < 3; ++i) CHECK(next.at(i) == Approx(sales_on(1040 + i)).margin(2));
  CHECK(said == "");

  const Index history = config.data.table.forecast.value().history;
  const Evaluation evaluation = score(model, sales(1000, 60));
  REQUIRE(evaluation.examples() == 60 - history - 2);
  double squares = 0;
  for (Index last = 999 + history; last < 1057; ++last) {
    for (Index i = 1; i <= 3; ++i) squares += std::pow(sales_on(last + i) - sales_on(last), 2);
  }
  const double expected = std::sqrt(squares / static_cast<double>(3 * evaluation.examples()));
  CHECK(evaluation.last_value_rmse() == Approx(expected));
  CHECK(Json::parse(evaluation.to_json())["last_value_rmse"] == Approx(expected));
  CHECK(evaluation.rmse() < 2);
  CHECK_THAT(report(), Contains("The latest forecasts") && Contains("repeating the last value"));

  CHECK(predict(model, sales(1000, 10)).outputs().size() == 3);
  CHECK_THAT(said, Contains("is given as few as 10"));
  CHECK(predict(model, sales(1000, 40) + date_of(1040) + ",\n").outputs() == next);
  CHECK_THAT(said, Contains("the forecast starts after the last value, on line 41"));
  CHECK_THAT(input_error_of([&] { predict(model, "date,sales\n2024-01,1\n2024-02,2\n"); }),
             Contains("1 month apart") && Contains("1 day apart"));
}

TEST_CASE_METHOD(Job, "a forecast reads the other columns") {
  const auto echo = [](std::uint64_t seed) {
    Random random(seed);
    double before = 0;
    return table_of("cause,effect", 400, [&](Index /*row*/) {
      const double cause = random.normal();
      return fmt::format("{:.4f},{:.4f}", cause, std::exchange(before, cause));
    });
  };
  const MultiLayerNetwork model = trained(init("t.csv", echo(1), ahead(1)));
  CHECK_THAT(said, Contains("each row is one step"));
  CHECK(score(model, echo(2)).rmse() < 0.3);
}

TEST_CASE_METHOD(Job, "a forecast is validated on later steps than it learns from, and resumes") {
  Config config = init("t.csv", sales(0, 120), ahead(5));
  config.data.test = {.type = DataFormat::split, .fraction = 0.1};
  const OpenedData data = open_data(config);
  const auto origin = [](const Examples& set, bool is_last) {
    return set.forecast_origin(is_last ? set.size() - 1 : 0).value().step;
  };
  CHECK(origin(*data.validation, false) == origin(*data.train, true) + 5);
  CHECK(origin(*data.test, false) == origin(*data.validation, true) + 5);
  CHECK(origin(*data.test, true) == 114);
  check_shares(config);
  check_resumes(config);
  CHECK(Config::from_json(config.to_json()).data.table == config.data.table);

  config.data.table.forecast.value().horizon = 4;
  CHECK_THAT(input_error_of([&] { (void)open_data(config); }), Contains("\"n_out\": 4"));
}

TEST_CASE_METHOD(Job, "the step of a series is told from its dates") {
  using Row = std::function<std::string(Index)>;
  const auto [header, row, step] = GENERATE(table<std::string, Row, std::string>({
      {"month", [](Index n) { return fmt::format("{}-{:02}", 1981 + n / 12, n % 12 + 1); },
       "1 month"},
      {"year", [](Index n) { return std::to_string(1900 + n); }, "12 months"},
      {"week", [](Index n) { return date_of(7 * n); }, "7 days"},
      {"day", [](Index n) { return date_of(n / 5 * 7 + n % 5); }, "1 weekday"},
      {"when", [](Index n) { return fmt::format("{}:{:02}", n / 4, n % 4 * 15); }, "15 minutes"},
      {"date,time", [](Index n) { return fmt::format("{},{}:00", date_of(n / 24), n % 24); },
       "1 hour"},
      {"year,month,day,hour",
       [](Index n) { return fmt::format("2010,1,{},{}", 1 + n / 4, n % 4 * 6); }, "6 hours"},
  }));
  init("t.csv",
       table_of(header + ",y", 18,
                [&row = row](Index n) { return fmt::format("{},{}.5", row(n), n * n % 11); }),
       ahead(1));
  CHECK_THAT(said, Contains("in steps of " + step) && !Contains("bridged"));
}

TEST_CASE_METHOD(Job, "faults in a forecast's dates are named") {
  const auto [more, message] = GENERATE(table<std::string, std::string>({
      {"2024-01-30,5", R"("2024-01-30" repeats "2024-01-30" on line 31)"},
      {"2024-01-07,5", R"("2024-01-07" is out of order, after "2024-01-30" on line 31)"},
      {"2024-02-30,5", R"("2024-02-30" is no date)"},
      {",5", "the date is missing"},
      {"2042-01-31,5", "most steps have no row"},
  }));
  CHECK_THAT(input_error_of([&, &more = more] { init("t.csv", sales(0, 30) + more, ahead(2)); }),
             Contains("line 32") && Contains(message));
}

TEST_CASE_METHOD(Job, "a series that is too short to forecast is refused") {
  CHECK_THAT(input_error_of([&] { init("t.csv", sales(0, 7), ahead(7)); }),
             Contains("the series has 7 steps"));
}

TEST_CASE_METHOD(Job, "a series with the newest row first is refused, even with no dates") {
  const std::string table = table_of(
      "day,y", 60, [](Index row) { return fmt::format("{},{}", 60 - row, row * row % 17); });
  CHECK_THAT(input_error_of([&] { init("t.csv", table, {.label = "y", .forecast = 2}); }),
             Contains("line 3") && Contains("oldest first"));
}

TEST_CASE_METHOD(Job, "an empty value in a file of one column is bridged") {
  init("t.csv",
       table_of("y", 80,
                [](Index row) { return row == 40 ? "\"\"" : std::to_string(row * row % 17); }),
       {.label = "y", .forecast = 2});
  CHECK_THAT(said, Contains("80 rows") && Contains("bridged"));
}

TEST_CASE_METHOD(Job, "a model takes its dates from another column, but no other horizon") {
  const auto years = [](const std::string& header) {
    return table_of(header, 80,
                    [](Index row) { return fmt::format("{},{}", 1900 + row, row % 7); });
  };
  const auto model = trained(init(
      "t.csv", years("year,y"), {.label = "y", .overrides = {"training.epochs=1"}, .forecast = 2}));
  write("other.csv", years("when,y"));
  TableOptions options;
  options.forecast = {.horizon = 2, .time = {"when"}};
  CHECK(predict_table(model, *this / "other.csv", options) ==
        predict_table(model, *this / "t.csv"));
  options.forecast->horizon = 1;
  CHECK_THAT(input_error_of([&] { (void)predict_table(model, *this / "other.csv", options); }),
             Contains("the model predicts 2 values"));
}

}  // namespace
}  // namespace lamina::test::forecasts
