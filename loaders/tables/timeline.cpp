#include "loaders/tables/timeline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <lamina/error.hpp>
#include "data/table_config.hpp"
#include "loaders/names.hpp"
#include "loaders/split.hpp"

namespace lamina {
namespace {

using FractionalDays = std::chrono::duration<double, std::chrono::days::period>;

constexpr double days_in_a_year = 365.2425;
constexpr Index milliseconds_in_a_day = 86'400'000;

double days_in_cycle(Cycle cycle) {
  return cycle == Cycle::day ? 1 : cycle == Cycle::week ? 7 : days_in_a_year;
}

double days_in(TimeStep step) {
  const auto count = static_cast<double>(step.count);
  if (step.unit == TimeUnit::millisecond) return count / milliseconds_in_a_day;
  return step.unit == TimeUnit::month ? count * days_in_a_year / 12 : count;
}

/// From 0 on Monday.
Index day_of_week(const Date& date) { return std::chrono::weekday(date.day()).iso_encoding() - 1; }

/// How many of the unit have passed since some fixed time.
Index count_of(TimeUnit unit, const Date& date) {
  const Index days = date.day().time_since_epoch().count();
  switch (unit) {
    case TimeUnit::millisecond: return (date.local - date.offset).time_since_epoch().count();
    case TimeUnit::day: return days;
    case TimeUnit::weekday:
      return (days - day_of_week(date) + 3) / 7 * 5 + std::min<Index>(day_of_week(date), 4);
    case TimeUnit::month: break;
  }
  const std::chrono::year_month_day calendar(date.day());
  return Index{static_cast<int>(calendar.year())} * 12 + static_cast<unsigned>(calendar.month());
}

/// The median, which a few missing dates leave alone. There are at least two dates.
Index usual_distance(TimeUnit unit, const std::vector<Date>& dates) {
  std::vector<Index> distances(dates.size() - 1);
  for (std::size_t i = 0; i < distances.size(); ++i) {
    distances[i] = count_of(unit, dates[i + 1]) - count_of(unit, dates[i]);
  }
  const auto middle = distances.begin() + (std::ssize(distances) - 1) / 2;
  std::ranges::nth_element(distances, middle);
  return std::max<Index>(*middle, 1);
}

TimeStep step_between(const std::vector<Date>& dates) {
  // A day has 23 hours when the clocks go forward.
  const Index time = usual_distance(TimeUnit::millisecond, dates);
  if (24 * time < 23 * milliseconds_in_a_day) return {time, TimeUnit::millisecond};
  const Index days = usual_distance(TimeUnit::day, dates);
  const Index months = usual_distance(TimeUnit::month, dates);
  const bool are_four_weeks = days == 28 && dates.size() > 2;
  if (std::abs(static_cast<double>(days) - days_in({months, TimeUnit::month})) < 3 &&
      !are_four_weeks) {
    return {months, TimeUnit::month};
  }
  const bool skips_weekends =
      days == 1 && dates.size() > 5 &&
      std::ranges::all_of(dates, [](const Date& date) { return day_of_week(date) < 5; });
  return {days, skips_weekends ? TimeUnit::weekday : TimeUnit::day};
}

/// Places the rows of a sheet by their dates.
class TimelineReader {
 public:
  TimelineReader(const Sheet& sheet, DateColumns columns) : sheet_(sheet), columns_(columns) {}

  Timeline read(const ForecastEncoding* known) && {
    const Dates dates = read_dates(sheet_, columns_, known ? known->date_order : std::nullopt);
    timeline_.order = dates.order;
    for (Index row = 0; row < sheet_.rows(); ++row) {
      const std::optional<Date>& date = dates.cells[row];
      if (!date)
        sheet_.fail(row, columns_[0], "the date is missing; fill it in, or remove the row");
      timeline_.dates.push_back(*date);
      if (row > 0) check_order(row);
    }
    place_rows(timeline_.step.emplace(settled_step(known)), known != nullptr);
    return std::move(timeline_);
  }

 private:
  [[nodiscard]] Index distance(TimeUnit unit, Index row) const {
    return count_of(unit, timeline_.dates[row]) - count_of(unit, timeline_.dates[row - 1]);
  }

  [[noreturn]] void fail(Index row, std::string_view relation, std::string_view remedy) const {
    sheet_.fail(row, columns_[0],
                fmt::format("{} {} {} on {}; {}", in_quotes(date_text(sheet_, columns_, row)),
                            relation, in_quotes(date_text(sheet_, columns_, row - 1)),
                            sheet_.place(row - 1), remedy));
  }

  void check_order(Index row) const {
    const Index time = distance(TimeUnit::millisecond, row);
    if (time < 0) {
      fail(row, "is out of order, after", "sort the rows by date, with the oldest first");
    }
    if (time == 0) {
      fail(row, "repeats",
           "a forecast is of one series, so keep one row for each date, or if the date is spread "
           "over several columns, name them all in data.table.forecast.time");
    }
  }

  [[nodiscard]] TimeStep settled_step(const ForecastEncoding* known) const {
    const std::optional<TimeStep> trained = known ? known->step : std::nullopt;
    if (timeline_.dates.size() < 2) return trained.value_or(TimeStep{});
    const TimeStep own = step_between(timeline_.dates);
    if (!trained) return own;
    if (std::abs(days_in(own) / days_in(*trained) - 1) < 0.1) return *trained;
    throw InputError(fmt::format(
        "its dates are {} apart, but those that the model was trained on are {} apart; give a "
        "series with that step",
        to_string(own), to_string(*trained)));
  }

  void place_rows(TimeStep step, bool is_for_model) {
    std::vector<Index>& places = timeline_.places = {0};
    Index after_longest_gap = 0;
    Index longest_gap = 0;
    for (Index row = 1; row < sheet_.rows(); ++row) {
      // Rounding lets a logger's clock wander.
      const Index steps = (distance(step.unit, row) + step.count / 2) / step.count;
      if (steps <= 0) {
        fail(row, "is less than a step after",
             fmt::format("the step is {}, so keep one row for each", to_string(step)));
      }
      if (steps > longest_gap) after_longest_gap = row;
      longest_gap = std::max(longest_gap, steps);
      places.push_back(places.back() + steps);
    }
    if (places.back() < 2 * sheet_.rows()) return;
    fail(after_longest_gap, fmt::format("is {} steps of {} after", longest_gap, to_string(step)),
         fmt::format(
             "most steps have no row, so correct the dates or keep an unbroken part{}",
             is_for_model
                 ? ""
                 : ", or set data.table.forecast.time to [] to take each row as the next step"));
  }

  const Sheet& sheet_;
  DateColumns columns_;
  Timeline timeline_;
};

}  // namespace

Timeline timeline_of(const Sheet& sheet, DateColumns columns, const ForecastEncoding* known) {
  if (columns.empty()) return {.places = all_rows(sheet.rows())};
  return TimelineReader(sheet, columns).read(known);
}

std::string to_string(TimeStep step) {
  std::string_view unit = name_of(step.unit);
  if (step.unit == TimeUnit::millisecond) {
    for (const auto& [name, factor] : {std::pair{"second", 1000}, {"minute", 60}, {"hour", 60}}) {
      if (step.count % factor != 0) break;
      step.count /= factor;
      unit = name;
    }
  }
  return fmt::format("{} {}{}", step.count, unit, step.count == 1 ? "" : "s");
}

Index steps_in_season(TimeStep step, Index most) {
  for (const Cycle cycle : {Cycle::year, Cycle::week, Cycle::day}) {
    const Index steps = std::llround(days_in_cycle(cycle) / days_in(step));
    if (steps <= most) return std::max<Index>(steps, 1);
  }
  return 1;
}

std::vector<Cycle> cycles_between(const Date& first, const Date& last, TimeStep step) {
  const double span = FractionalDays(last.local - first.local).count();
  std::vector<Cycle> cycles;
  for (const Cycle cycle : {Cycle::day, Cycle::week, Cycle::year}) {
    if (1.5 * days_in(step) < days_in_cycle(cycle) && span >= 1.9 * days_in_cycle(cycle)) {
      cycles.push_back(cycle);
    }
  }
  return cycles;
}

void add_place_in(Cycle cycle, const Date& date, std::vector<double>& values) {
  if (cycle == Cycle::week) {
    for (Index day = 0; day < width_of(cycle); ++day) {
      values.push_back(day == day_of_week(date) ? 1 : 0);
    }
    return;
  }
  const double turns = FractionalDays(date.local.time_since_epoch()).count() / days_in_cycle(cycle);
  const double angle = 2 * std::numbers::pi * (turns - std::floor(turns));
  for (const double harmonic : {1, 2}) {
    values.insert(values.end(), {std::sin(harmonic * angle), std::cos(harmonic * angle)});
  }
}

}  // namespace lamina
