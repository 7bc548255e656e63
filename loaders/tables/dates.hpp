#pragma once

// Dates and times as people write them.

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "loaders/tables/sheet.hpp"

namespace lamina {

struct Date {
  /// As the clock on the wall showed it. A month or a year is its first day, and a time with no
  /// date is on 1 January 1970.
  std::chrono::sys_time<std::chrono::milliseconds> local{};
  /// From UTC, if it is written.
  std::chrono::minutes offset{};

  [[nodiscard]] std::chrono::sys_days day() const {
    return std::chrono::floor<std::chrono::days>(local);
  }
};

/// One date may be spread over several columns: a date and a time, or a year, a month, a day, an
/// hour and a minute, as far as they go.
using DateColumns = std::span<const Index>;

/// Whether most of the cells that are not empty are written as dates or times. A whole number such
/// as 1981 or 19810105 is.
[[nodiscard]] bool holds_dates(const Sheet& sheet, DateColumns columns);

/// Whether nearly all the different cells are, and of likely years, as codes and durations are not.
[[nodiscard]] bool are_plainly_dates(const Sheet& sheet, Index column);

struct Dates {
  /// For each row. It is unset if the cell is empty.
  std::vector<std::optional<Date>> cells{};
  /// Unset if no cell depends on it.
  std::optional<DateOrder> order{};
};

/// Whether day or month comes first is up to the sheet's rules, or else the cells, or else `usual`.
/// Throws an InputError with the line if none of them says, or if a cell is no date.
[[nodiscard]] Dates read_dates(const Sheet& sheet, DateColumns columns,
                               std::optional<DateOrder> usual);

struct DayCounts {
  /// For each row, the days since 1970 on the clock on the wall. NaN if the cell holds no date.
  std::vector<double> days{};
  /// Unset if no cell depends on it.
  std::optional<DateOrder> order{};
};

/// For a column of inputs, in which a date may be missing. Text that is no date is missing too, or
/// is refused, as `stray_text` says. The order is `usual`, unless the rules or a cell say
/// otherwise.
[[nodiscard]] DayCounts read_days(const Sheet& sheet, Index column, std::optional<DateOrder> usual);

/// As the file has it, for a message.
[[nodiscard]] std::string date_text(const Sheet& sheet, DateColumns columns, Index row);

}  // namespace lamina
