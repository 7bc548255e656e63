// init's warning of a column that gives the label away.

#include <cmath>

#include "tests/training/jobs.hpp"
#include "training/propose/leaks.hpp"

namespace lamina::test::leaks {
namespace {

/// Gives the cells of a row, from two independent normal numbers.
using Cells = std::function<std::string(Index row, double a, double b)>;

class Leaks : public Job {
 public:
  /// The kind and the columns of each leak, as in "formula: a x".
  std::string found(bool is_regression, const Cells& cells, Index rows = 400,
                    const std::string& header = "x,y") {
    Random random(seed);
    write("t.csv", table_of("noise," + header, rows, [&](Index row) {
            const double a = random.normal();
            const double b = random.normal();
            return fmt::format("{:.3f},{}", random.normal(), cells(row, a, b));
          }));
    const LabelledTable table = read_labelled_table({.path = *this / "t.csv", .label = "y"}, {},
                                                    is_regression, nullptr, {});
    training::Draft draft;
    training::report_leaks(draft, table);
    said = fmt::to_string(fmt::join(draft.lines, "\n"));
    std::string text;
    for (const Json& leak : draft.findings.at("leaks")) {
      text += fmt::format("{}: {}", leak["kind"].get<std::string>(),
                          fmt::join(leak["columns"].get<std::vector<std::string>>(), " "));
    }
    return text;
  }

  std::uint64_t seed = 1;
};

template <class... Values>
std::string cells_of(const Values&... values) {
  return fmt::to_string(fmt::join(std::vector{fmt::to_string(values)...}, ","));
}

const char* answer(bool is_yes) { return is_yes ? "yes" : "no"; }

TEST_CASE_METHOD(Leaks, "a column that gives the class away is found") {
  CHECK(found(false, [](Index, double a, double) {
          return cells_of(a > 0 ? "Y" : "N", answer(a > 0));
        }) == "values: x");
  CHECK_THAT(said, Contains("in 400 of 400 examples") && Contains("add it to data.table.ignore"));
  CHECK(found(false, [](Index row, double, double) {
          return cells_of(fmt::format("code{}", row % 9), answer(row % 9 < 2));
        }) == "values: x");
  CHECK(found(false, [](Index row, double a, double) {
          return cells_of(row % 10 == 3 ? "" : fmt::to_string(a), row == 9 || a < -1 ? "low"
                                                                  : a < 1            ? "mid"
                                                                                     : "high");
        }) == "thresholds: x");
  CHECK(found(
            false,
            [](Index, double a, double b) {
              return cells_of(a > 2.2 ? fmt::to_string(b) : "", answer(a > 2.2));
            },
            9000) == "empty: x");
  CHECK(found(false, [](Index row, double, double b) {
          return cells_of(row % 3 == 1 ? "NA" : fmt::to_string(b), row % 3);
        }) == "empty: x");
  CHECK_THAT(said, Contains("it is empty where \"y\" is \"1\""));
}

TEST_CASE_METHOD(Leaks, "a column that gives the number away is found") {
  CHECK(
      found(
          true,
          [](Index, double a, double) { return fmt::format("{:.2f},{:.2f}", 10 * a, 18 * a + 32); },
          20) == "formula: x");
  CHECK_THAT(said, Contains("\"y\" = 1.8 * \"x\" + 32."));
  CHECK(found(
            true, [](Index, double a, double) { return cells_of(a, std::exp(3 * a)); }, 50) ==
        "order: x");
  CHECK(found(true, [](Index, double a, double) { return cells_of(a, std::floor(a)); }) ==
        "order: x");
  CHECK(found(true, [](Index row, double, double) {
          return cells_of(fmt::format("plan{}", row % 6), 9.5 * (row % 6));
        }) == "values: x");
  // Neither term says much of the difference alone, and another column says more.
  CHECK(found(
            true,
            [](Index row, double a, double b) {
              return cells_of(100 * a + b, row % 50 == 0 ? "" : fmt::to_string(100 * a),
                              b + std::sin(row), b);
            },
            400, "income,cost,hint,y") == "formula: income cost");
  CHECK_THAT(said, Contains(R"("y" = "income" - "cost". If they)"));
  CHECK(found(
            true,
            [](Index row, double a, double b) {
              return cells_of(1000 * a, 1000 * b, row % 3,
                              1000 * (a + b) + static_cast<double>(row % 3));
            },
            400, "a,b,small,y") == "formula: a b small");
}

TEST_CASE_METHOD(Leaks, "strong columns, ids and rare classes are no leaks") {
  CHECK(found(false, [](Index, double a, double b) {
          return cells_of(a + 0.15 * b, answer(a > 0));
        }) == "");
  CHECK(found(true, [](Index, double a, double b) { return cells_of(a + 0.08 * b, a); }) == "");
  CHECK(found(false, [](Index row, double, double) {
          return cells_of(7 * row, answer(row < 150));
        }) == "");
  CHECK(found(false, [](Index row, double a, double) {
          return cells_of(fmt::format("n{}", row), answer(a > 0));
        }) == "");
  // It is right for 99% of the rows, but only half of those that it marks are of the class.
  CHECK(found(
            false,
            [](Index row, double, double) {
              return cells_of(row % 50 == 0 ? "on" : "", answer(row % 100 == 0));
            },
            9000) == "");
  CHECK(said == "");
  CHECK(found(
            false,
            [](Index row, double, double) { return cells_of(row / 8, answer(row / 8 % 3 == 0)); },
            400, "patient_id,y") == "");
  CHECK_THAT(said, Contains("\"patient_id\" share their label") && Contains("the split's group"));
  CHECK(found(false, [](Index row, double, double) { return cells_of(row / 8, row / 80); }) == "");
  CHECK_THAT(said, Contains("\"x\" share their label"));
}

TEST_CASE_METHOD(Leaks, "a tiny table has no leak by chance") {
  for (seed = 0; seed < 60; ++seed) {
    const Cells cells = [](Index row, double a, double b) {
      return cells_of(a, answer(b > 0), row % 2);
    };
    CHECK(found(seed % 2 == 0, cells, 6 + static_cast<Index>(seed) / 4, "a,b,y") == "");
  }
}

TEST_CASE_METHOD(Job, "init warns of a leak beside a text, unless the column is ignored") {
  const std::string table = table_of("text,stars,label", 80, [](Index row) {
    return fmt::format("{} film number {},{},{}", row % 5 < 2 ? "a bad" : "a good", row,
                       1 + row % 5, answer(row % 5 >= 2));
  });
  init("t.csv", table, {.text = {"text"}});
  CHECK_THAT(said, Contains("\nwarning: \"stars\" gives the label away: thresholds") &&
                       !Contains("\"text\" gives"));
  init("t.csv", table, {.overrides = {R"(data.table.ignore=["stars"])"}, .text = {"text"}});
  CHECK_THAT(said, !Contains("warning"));
}

}  // namespace
}  // namespace lamina::test::leaks
