#pragma once

// Where the rows of one series stand in time.

#include <optional>
#include <string>
#include <vector>

#include "loaders/tables/dates.hpp"

namespace lamina {

struct Timeline {
  /// For each row, how many steps it comes after the first. They rise.
  std::vector<Index> places{};
  /// These are empty for a series that has no dates.
  std::vector<Date> dates{};
  std::optional<TimeStep> step{};
  std::optional<DateOrder> order{};
};

/// Throws an InputError with the line if a date is absent, out of order or repeated, or if most
/// steps have no row. The dates must have the step that `known` has, unless that is null.
[[nodiscard]] Timeline timeline_of(const Sheet& sheet, DateColumns columns,
                                   const ForecastEncoding* known);

/// As in "1 day" or "15 minutes".
[[nodiscard]] std::string to_string(TimeStep step);

/// Those that are longer than a step, and that come round twice between the dates.
[[nodiscard]] std::vector<Cycle> cycles_between(const Date& first, const Date& last, TimeStep step);
/// Appends `width_of(cycle)` values.
void add_place_in(Cycle cycle, const Date& date, std::vector<double>& values);

/// Those of the longest cycle that has up to `most`, or else 1.
[[nodiscard]] Index steps_in_season(TimeStep step, Index most);

}  // namespace lamina
