#include "loaders/tables/dates.hpp"

#include <fmt/format.h>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"

namespace lamina::test::dates {
namespace {

using namespace std::chrono;
using Catch::Contains;
using Cells = std::vector<std::string>;

class DateFiles : public TempFolder {
 public:
  [[nodiscard]] Sheet sheet_of(const Cells& cells, std::optional<DateOrder> order = {}) const {
    write("t.csv", fmt::format("x;when\n1;{}\n", fmt::join(cells, "\n1;")));
    return {*this / "t.csv",
            {.separator = ";", .header = true, .extra_rows = ExtraRows::keep, .date_order = order},
            {},
            nullptr};
  }
  [[nodiscard]] Date first_of(const Cells& cells, std::optional<DateOrder> order = {},
                              std::optional<DateOrder> usual = {}) const {
    return read_dates(sheet_of(cells, order), column, usual).cells[0].value();
  }

  std::vector<Index> column{1};
};

TEST_CASE_METHOD(DateFiles, "a day is read as people write it") {
  const std::string text =
      GENERATE("1981-03-25", "1981/3/25", "19810325", "25.03.1981", "3/25/81", "25-Mar-81",
               "March 25, 1981", "Wed, 25th March 1981", "1981年3月25日", "1981-03-25T00:00:00Z");
  CAPTURE(text);
  CHECK(first_of({text}).local == sys_days(1981y / 3 / 25));
}

TEST_CASE_METHOD(DateFiles, "a month or a quarter is its first day") {
  const std::string text = GENERATE("1981-04", "04/1981", "198104", "Apr 1981", "Apr-81", "1981M04",
                                    "1981-Q2", "Q2 1981");
  CAPTURE(text);
  CHECK(first_of({text}).local == sys_days(1981y / 4 / 1));
}

TEST_CASE_METHOD(DateFiles, "times are read with their offsets") {
  const sys_days day = 2024y / 1 / 15;
  CHECK(first_of({"1/15/2024 12:05 AM"}).local == day + 5min);
  CHECK(first_of({"15 Jan 2024, 6:30:15 pm"}).local == day + 18h + 30min + 15s);
  CHECK(first_of({"1705276860"}).local == day + 1min);
  CHECK(first_of({"1705276800250"}).local == day + 250ms);
  const Date exact = first_of({"2024-01-15T18:30:15.25-03:30"});
  CHECK(exact.local == day + 18h + 30min + 15s + 250ms);
  CHECK(exact.offset == -210min);
  CHECK(first_of({"2024-01-15 18:30 +0100"}).offset == 60min);
}

TEST_CASE_METHOD(DateFiles, "day or month first is settled by the rules, the column or the model") {
  const sys_days february = 2024y / 2 / 1;
  const sys_days january = 2024y / 1 / 2;
  CHECK(first_of({"01/02/2024", "13/02/2024"}).local == february);
  CHECK(first_of({"01/02/2024", "01/13/2024"}, {}, DateOrder::day_first).local == january);
  CHECK(first_of({"01/02/2024", "01/03/2024", "01/01/2025"}).local == february);
  CHECK(first_of({"01/02/2024"}, DateOrder::day_first).local == february);
  CHECK(first_of({"01/02/2024"}, {}, DateOrder::month_first).local == january);
  CHECK_THAT(input_error_of([&] { (void)first_of({"01/01/2024", "01/02/2024"}); }),
             Contains("line 3") && Contains("data.table.date_order"));
  CHECK_THAT(input_error_of([&] { (void)first_of({"13/01/2024", "01/14/2024"}); }),
             Contains("line 3") && Contains("no date with the day first"));
}

TEST_CASE_METHOD(DateFiles, "other text is no date") {
  const std::string text = GENERATE("12.81", "15-Jan", "1981-13", "2023-02-29", "1.2.3", "soon",
                                    "2024-01-15 25:00", ":", "1981-999999999999", "Q5 1981");
  CAPTURE(text);
  CHECK_FALSE(holds_dates(sheet_of({text}), column));
}

}  // namespace
}  // namespace lamina::test::dates
