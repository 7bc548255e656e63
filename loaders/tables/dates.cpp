#include "loaders/tables/dates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "loaders/names.hpp"

namespace lamina {
namespace {

namespace chrono = std::chrono;

/// Takes the parts of a date off the front of a text in lower case.
class DateScanner {
 public:
  explicit DateScanner(std::string_view text) : text_(text) {}

  [[nodiscard]] bool is_done() const { return text_.empty(); }
  bool take(std::string_view start) {
    if (!text_.starts_with(start)) return false;
    text_.remove_prefix(start.size());
    return true;
  }
  bool take_any(std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return take(start); });
  }
  std::string_view digits() { return take_all("0123456789"); }
  std::string_view letters() { return take_all("abcdefghijklmnopqrstuvwxyz"); }
  void skip_spaces() {
    while (take_any({" ", "\u00a0", "\u202f"})) continue;
  }

 private:
  std::string_view take_all(std::string_view allowed) {
    const std::string_view run = text_.substr(0, text_.find_first_not_of(allowed));
    text_.remove_prefix(run.size());
    return run;
  }

  std::string_view text_;
};

/// Of up to nine digits.
int whole_number(std::string_view digits) {
  int value = 0;
  for (const char digit : digits.substr(0, 9)) value = 10 * value + (digit - '0');
  return value;
}

/// A date whose `month` and `day` may have to change places.
struct WrittenDate {
  int year = 1970;
  int month = 1;
  int day = 1;
  /// If so, the two stand in the order in which they were written.
  bool may_be_swapped = false;
  chrono::milliseconds time{};
  chrono::minutes offset{};

  [[nodiscard]] std::optional<Date> in_order(std::optional<DateOrder> order) const {
    const bool is_swapped = may_be_swapped && order == DateOrder::day_first;
    const chrono::year_month_day date =
        chrono::year(year) / (is_swapped ? day : month) / (is_swapped ? month : day);
    if (!date.ok()) return std::nullopt;
    return Date{chrono::sys_days(date) + time, offset};
  }

  [[nodiscard]] bool exists_in_some_order() const {
    return in_order(DateOrder::day_first) || in_order({});
  }
};

std::optional<chrono::minutes> read_offset(DateScanner& text) {
  text.skip_spaces();
  text.take_any({"z", "utc", "gmt"});
  if (text.is_done()) return chrono::minutes(0);
  const bool is_west = text.take("-");
  if (!is_west && !text.take("+")) return std::nullopt;
  const std::string_view digits = text.digits();
  const int minutes = whole_number(text.take(":")       ? text.digits().substr(0, 2)
                                   : digits.size() == 4 ? digits.substr(2)
                                                        : "");
  if (digits.empty() || digits.size() > 4 || !text.is_done()) return std::nullopt;
  return chrono::minutes((is_west ? -1 : 1) * (60 * whole_number(digits.substr(0, 2)) + minutes));
}

/// As in 9:30, 09:30:15.250 pm or 21:30+01:00.
bool read_time(DateScanner text, WrittenDate& date) {
  int hour = whole_number(text.digits());
  const int minute = text.take(":") ? whole_number(text.digits()) : 0;
  const int second = text.take(":") ? whole_number(text.digits()) : 0;
  std::string thousandths(text.take_any({".", ","}) ? text.digits() : "");
  thousandths.resize(3, '0');
  text.skip_spaces();
  const bool is_afternoon = text.take_any({"pm", "p.m."});
  if (is_afternoon || text.take_any({"am", "a.m."})) {
    if (hour > 12) return false;
    hour = hour % 12 + (is_afternoon ? 12 : 0);
  }
  const std::optional<chrono::minutes> offset = read_offset(text);
  if (!offset || hour > 24 || minute > 59 || second > 60) return false;
  date.time = chrono::hours(hour) + chrono::minutes(minute) + chrono::seconds(second) +
              chrono::milliseconds(whole_number(thousandths));
  date.offset = *offset;
  return true;
}

/// The place, from 1, of the name that starts with the word. It is 0 if none does.
int place_among(std::string_view word, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find_if(
      names, [&](std::string_view name) { return word.size() >= 3 && name.starts_with(word); });
  return found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

struct DateParts {
  std::vector<std::string_view> numbers{};
  /// If its name is written, with how many numbers come before that.
  int month = 0;
  std::size_t month_place = 0;
  bool has_quarter = false;

  bool add_word(std::string_view word) {
    if (const int place =
            place_among(word, {"january", "february", "march", "april", "may", "june", "july",
                               "august", "september", "october", "november", "december"})) {
      month_place = numbers.size();
      return std::exchange(month, place) == 0;
    }
    has_quarter = has_quarter || word == "q";
    constexpr std::string_view fillers[] = {"q", "m", "t", "st", "nd", "rd", "th", "of", "at"};
    return std::ranges::count(fillers, word) > 0 ||
           place_among(word, {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday",
                              "sunday"}) > 0;
  }
};

std::optional<DateParts> parts_of_date(DateScanner text) {
  DateParts parts;
  while (text.skip_spaces(), !text.is_done()) {
    if (const std::string_view digits = text.digits(); !digits.empty()) {
      parts.numbers.push_back(digits);
    } else if (const std::string_view word = text.letters(); !word.empty()) {
      if (!parts.add_word(word)) return std::nullopt;
    } else if (!text.take_any({"-", "/", ".", ",", "'", "年", "月", "日", "년", "월", "일"})) {
      return std::nullopt;
    }
  }
  // With no separators, as in 19810105.
  if (parts.numbers.size() == 1 && (parts.numbers[0].size() == 6 || parts.numbers[0].size() == 8)) {
    const std::string_view all = parts.numbers[0];
    parts.numbers = {all.substr(0, 4), all.substr(4, 2)};
    if (all.size() == 8) parts.numbers.push_back(all.substr(6));
  }
  return parts;
}

std::optional<WrittenDate> date_from(DateParts parts) {
  std::vector<std::string_view>& numbers = parts.numbers;
  if (numbers.empty() || numbers.size() > (parts.month > 0 || parts.has_quarter ? 2 : 3)) return {};
  const bool starts_with_year = numbers[0].size() == 4 || whole_number(numbers[0]) > 31;
  const std::string_view year = starts_with_year ? numbers.front() : numbers.back();
  numbers.erase(starts_with_year ? numbers.begin() : numbers.end() - 1);
  // Two digits are a year in 5/1/81 and Jan-81, but not in 12.81 or 15-Jan.
  const bool may_be_short =
      numbers.size() == 2 || (parts.month > 0 && (!numbers.empty() || parts.month_place == 0));
  const auto is_long = [](std::string_view number) { return number.size() > 2; };
  if ((year.size() != 4 && (year.size() != 2 || !may_be_short)) ||
      std::ranges::any_of(numbers, is_long)) {
    return std::nullopt;
  }
  const auto number = [&](std::size_t place) {
    return place < numbers.size() ? whole_number(numbers[place]) : 1;
  };
  WrittenDate date{.year = whole_number(year), .month = number(0), .day = number(1)};
  if (year.size() == 2) date.year += date.year < 69 ? 2000 : 1900;  // as POSIX has it
  date.may_be_swapped = !starts_with_year && numbers.size() == 2;
  if (parts.month > 0) date.day = std::exchange(date.month, parts.month);
  if (parts.has_quarter) date.month = 3 * date.month - 2;
  return date;
}

/// Ten digits count seconds since 1970, and thirteen count milliseconds.
std::optional<WrittenDate> unix_time(std::string_view text) {
  DateScanner scanner(text);
  const std::size_t digits = scanner.digits().size();
  if (!scanner.is_done() || (digits != 10 && digits != 13)) return std::nullopt;
  return WrittenDate{
      .time = chrono::milliseconds(std::stoll(std::string(text)) * (digits == 10 ? 1000 : 1))};
}

std::optional<WrittenDate> parse_date(std::string_view written) {
  constexpr std::size_t longest = 80;
  if (written.size() > longest) return std::nullopt;
  if (const std::optional<WrittenDate> date = unix_time(written)) return date;
  const std::string lower = lower_case(written);
  const std::string_view text = lower;
  const std::size_t colon = text.find(':');
  const std::size_t start =
      colon == text.npos ? text.size() : text.substr(0, colon).find_last_not_of("0123456789") + 1;
  if (start == colon) return std::nullopt;
  std::optional<WrittenDate> date;
  if (start == 0) {
    date.emplace();
  } else if (const auto parts = parts_of_date(DateScanner(text.substr(0, start)))) {
    date = date_from(*parts);
  }
  if (date && colon != text.npos && !read_time(DateScanner(text.substr(start)), *date)) return {};
  return date;
}

using WrittenDates = std::vector<std::optional<WrittenDate>>;

/// A number above 12 is a day.
std::optional<DateOrder> order_proved_by(const WrittenDates& dates) {
  for (const std::optional<WrittenDate>& date : dates) {
    if (!date || !date->may_be_swapped) continue;
    if (date->month > 12 && date->in_order(DateOrder::day_first)) return DateOrder::day_first;
    if (date->day > 12 && date->in_order(DateOrder::month_first)) return DateOrder::month_first;
  }
  return std::nullopt;
}

/// So is one that never changes over the years, as in monthly data.
std::optional<DateOrder> order_suggested_by(const WrittenDates& dates) {
  std::set<int> firsts;
  std::set<int> seconds;
  std::set<int> years;
  for (const std::optional<WrittenDate>& date : dates) {
    if (!date || !date->may_be_swapped) continue;
    firsts.insert(date->month);
    seconds.insert(date->day);
    years.insert(date->year);
  }
  if (years.size() < 2 || (firsts.size() == 1) == (seconds.size() == 1)) return std::nullopt;
  return firsts.size() == 1 ? DateOrder::day_first : DateOrder::month_first;
}

/// The cells of some columns, and the order in which their days and months are taken.
class DateReader {
 public:
  /// The dates of a series are regular, so what they suggest counts for more than `usual`.
  DateReader(const Sheet& sheet, DateColumns columns, std::optional<DateOrder> usual,
             bool is_series)
      : sheet_(sheet), columns_(columns), written_(sheet.rows()), order_(sheet.rules().date_order) {
    for (Index row = 0; row < sheet.rows(); ++row) {
      if (!sheet.is_empty(row, columns[0]))
        written_[row] = parse_date(date_text(sheet, columns, row));
    }
    // The parts of a stream must all be read in one way.
    if (!order_ && sheet.is_streamed()) order_ = usual;
    if (!order_) order_ = order_proved_by(written_);
    if (!order_ && (is_series || !usual)) order_ = order_suggested_by(written_);
    if (!order_) order_ = usual;
  }

  /// Unset if no cell has depended on it.
  [[nodiscard]] std::optional<DateOrder> order() const {
    return has_needed_order_ ? order_ : std::nullopt;
  }

  [[nodiscard]] bool may_be_date(Index row) const {
    const std::optional<WrittenDate>& date = written_[row];
    return date && date->exists_in_some_order();
  }

  [[nodiscard]] Date date(Index row) {
    const std::optional<WrittenDate>& date = written_[row];
    const bool needs_order =
        may_be_date(row) && date && date->may_be_swapped && date->day != date->month;
    if (needs_order && !order_) {
      fail(row, R"(may have its day or its month first, and no other date shows which; set )"
                R"(data.table.date_order to "day_first" or "month_first")");
    }
    has_needed_order_ = has_needed_order_ || needs_order;
    if (const std::optional<Date> read = date ? date->in_order(order_) : std::nullopt) return *read;
    fail(row, needs_order ? fmt::format("is no date with the {} first; correct it, or set "
                                        "data.table.date_order",
                                        order_ == DateOrder::day_first ? "day" : "month")
                          : "is no date; write it as 1981-01-31, 1981-01 or 1981-01-31 18:30");
  }

 private:
  [[noreturn]] void fail(Index row, std::string_view problem) const {
    sheet_.fail(row, columns_[0],
                fmt::format("{} {}", in_quotes(date_text(sheet_, columns_, row)), problem));
  }

  const Sheet& sheet_;
  DateColumns columns_;
  WrittenDates written_;
  std::optional<DateOrder> order_;
  bool has_needed_order_ = false;
};

}  // namespace

std::string date_text(const Sheet& sheet, DateColumns columns, Index row) {
  std::string text(sheet.text(row, columns[0]));
  if (columns.size() == 2 && text.size() > 4) {
    std::string time(sheet.text(row, columns[1]));
    if (time.find(':') == std::string::npos) std::ranges::replace(time, '.', ':');
    return fmt::format("{} {}{}", text, time, time.find(':') == std::string::npos ? ":00" : "");
  }
  for (std::size_t i = 1; i < columns.size(); ++i) {
    text += fmt::format("{}{:0>2}", "-- :"[i - 1], sheet.text(row, columns[i]));
  }
  return columns.size() == 4 ? text + ":00" : text;
}

bool holds_dates(const Sheet& sheet, DateColumns columns) {
  constexpr Index enough = 200;
  Index filled = 0;
  Index dates = 0;
  for (Index row = 0; row < sheet.rows() && filled < enough; ++row) {
    if (sheet.is_empty(row, columns[0])) continue;
    ++filled;
    const std::optional<WrittenDate> date = parse_date(date_text(sheet, columns, row));
    if (date && date->exists_in_some_order()) ++dates;
  }
  return 2 * dates > filled;
}

bool are_plainly_dates(const Sheet& sheet, Index column) {
  constexpr std::size_t enough = 500;
  std::set<std::string_view> texts;
  for (Index row = 0; row < sheet.rows() && texts.size() < enough; ++row) {
    if (!sheet.lacks_number(row, column)) texts.insert(sheet.text(row, column));
  }
  const Index others = std::ranges::count_if(texts, [](std::string_view text) {
    const std::optional<WrittenDate> date = parse_date(text);
    return !date || date->year < 1700 || date->year > 2200 || !date->exists_in_some_order();
  });
  return 2 * others < std::ssize(texts) && others <= 2 + std::ssize(texts) / 10;
}

Dates read_dates(const Sheet& sheet, DateColumns columns, std::optional<DateOrder> usual) {
  DateReader reader(sheet, columns, usual, /*is_series=*/true);
  Dates dates{.cells = std::vector<std::optional<Date>>(sheet.rows())};
  for (Index row = 0; row < sheet.rows(); ++row) {
    if (!sheet.is_empty(row, columns[0])) dates.cells[row] = reader.date(row);
  }
  dates.order = reader.order();
  return dates;
}

DayCounts read_days(const Sheet& sheet, Index column, std::optional<DateOrder> usual) {
  using Days = chrono::duration<double, chrono::days::period>;
  DateReader reader(sheet, {&column, 1}, usual, /*is_series=*/false);
  const bool allows_text = sheet.rules().stray_text == StrayText::missing;
  DayCounts counts{.days = std::vector(sheet.rows(), std::numeric_limits<double>::quiet_NaN())};
  for (Index row = 0; row < sheet.rows(); ++row) {
    if (!reader.may_be_date(row) && (allows_text || sheet.lacks_number(row, column))) continue;
    counts.days[row] = Days(reader.date(row).local.time_since_epoch()).count();
  }
  counts.order = reader.order();
  return counts;
}

}  // namespace lamina
