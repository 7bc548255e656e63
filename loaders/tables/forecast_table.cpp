#include "loaders/tables/forecast_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "loaders/examples.hpp"
#include "loaders/names.hpp"
#include "loaders/tables/columns.hpp"

namespace lamina {

ForecastTable::ForecastTable(Sheet sheet, Index label, const ForecastEncoding* known)
    : sheet_(std::move(sheet)),
      label_(label),
      options_(sheet_.rules().forecast.value()),
      time_columns_(ordering_columns(sheet_, sheet_.rules())),
      timeline_(timeline_of(sheet_, time_columns_, known)) {
  note_missing_dates();
  read_values();
}

void ForecastTable::note_missing_dates() {
  const std::vector<Index>& places = timeline_.places;
  const auto gap = std::ranges::adjacent_find(
      places, [](Index before, Index after) { return after > before + 1; });
  if (gap == places.end()) return;
  const Index row = gap - places.begin();
  sheet_.add_note(fmt::format("missing dates, bridged: {}; the first comes after {} on {}",
                              places.back() + 1 - sheet_.rows(),
                              in_quotes(date_text(sheet_, time_columns_, row)), sheet_.place(row)));
}

void ForecastTable::read_values() {
  CellTally missing;
  std::optional<Index> last;
  for (Index row = 0; row < sheet_.rows(); ++row) {
    const std::optional<double> value = number_in(sheet_, row, label_);
    if (!value) {
      missing.add(sheet_, row, label_);
      continue;
    }
    if (sheet_.is_guessed(row, label_)) {
      cell_notes_.guessed.add(sheet_, row, label_,
                              [&] { return fmt::format(", read as {}", *value); });
    }
    const std::vector<Index>& places = timeline_.places;
    const Index distance = last ? places[row] - places[*last] : 1;
    const double before = last ? values_.back() : *value;
    for (Index step = 1, latest = last.value_or(row); step <= distance; ++step) {
      if (last && places[latest + 1] == places[*last] + step) ++latest;
      const double share = static_cast<double>(step) / static_cast<double>(distance);
      values_.push_back(std::lerp(before, *value, share));
      rows_.push_back(latest);
      bridged_before_.push_back(bridged_before_.back() + (step < distance ? 1 : 0));
    }
    last = row;
  }
  if (!last) {
    sheet_.fail(0, label_, "no cell of the label is a number, as a forecast needs; choose another");
  }
  std::vector<std::string> lines;
  missing.report("rows with no value of the label, bridged, or left out at either end", lines);
  for (std::string& line : lines) sheet_.add_note(std::move(line));
}

std::string ForecastTable::name(Index step) const {
  std::string line = std::to_string(sheet_.line(rows_[step]));
  if (time_columns_.empty()) return line;
  return fmt::format("{} ({})", line, printable(date_text(sheet_, time_columns_, rows_[step])));
}

Index ForecastTable::count_bridged(Index first, Index end) const {
  return bridged_before_[end] - bridged_before_[std::max<Index>(first, 0)];
}

void ForecastTable::note_short_history(Index real_steps) {
  if (real_steps >= options_.history) return;
  sheet_.add_note(
      fmt::format("the model reads {} steps, but is given as few as {}; the first row stands for "
                  "those before it, so a longer series would do better",
                  options_.history, real_steps));
}

std::vector<Index> ForecastTable::find_windows(bool may_be_short) {
  const Index horizon = options_.horizon;
  const Index end = steps() - horizon;
  const Index first = may_be_short && end < options_.history ? end / 2 : options_.history - 1;
  if (end <= 0 || first >= end) {
    throw InputError(fmt::format(
        "the series has {} steps, which is too few to read {} and predict {}; give a longer one{}",
        steps(), options_.history, horizon,
        may_be_short ? "" : ", or lower data.table.forecast.history or the horizon"));
  }
  note_short_history(first + 1);
  std::vector<Index> origins;
  for (Index origin = first; origin < end; ++origin) {
    // A bridged origin would give the next value away.
    if (count_bridged(origin, origin + 1) == 0 &&
        2 * count_bridged(origin + 1 - options_.history, origin) <= options_.history &&
        4 * count_bridged(origin + 1, origin + 1 + horizon) <= horizon) {
      origins.push_back(origin);
    }
  }
  if (origins.empty())
    throw InputError("too many values are missing in every window; fill them in");
  if (const Index left_out = end - first - std::ssize(origins); left_out > 0) {
    sheet_.add_note(fmt::format("windows that rest too much on bridged values, left out: {} of {}",
                                left_out, end - first));
  }
  return origins;
}

Index ForecastTable::last_window() {
  note_short_history(steps());
  if (const Index bridged = count_bridged(steps() - options_.history, steps());
      2 * bridged > options_.history) {
    sheet_.add_note(fmt::format(
        "{} of the {} values that the forecast starts from are bridged, so it may be poor", bridged,
        options_.history));
  }
  if (rows_.back() + 1 < sheet_.rows()) {
    sheet_.add_note("the forecast starts after the last value, on line " + name(steps() - 1));
  }
  return steps() - 1;
}

Split ForecastTable::split(const std::vector<Index>& origins, const DataConfig& data) const {
  return split_in_order(std::ssize(origins), data, options_.horizon - 1);
}

double ForecastTable::change(Index origin, Index distance) const {
  return values_[std::max<Index>(origin + distance, 0)] - values_[origin];
}

TablePreprocessing ForecastTable::learn(const std::vector<Index>& origins) const {
  const auto usual_change = [&](Index first, Index last) {
    double sum = 0;
    for (const Index origin : origins) {
      for (Index i = first; i <= last; ++i) sum += change(origin, i) * change(origin, i);
    }
    const auto count = static_cast<double>(std::ssize(origins) * (last - first + 1));
    return sum > 0 ? std::sqrt(sum / count) : 1;
  };
  const Index last_row = rows_[origins.back() + options_.horizon];
  TablePreprocessing table = learn_columns(sheet_, all_rows(last_row + 1), {label_}, true);
  table.label_scaling.value().std = usual_change(1, options_.horizon);
  table.forecast = {.window = options_,
                    .history_scale = usual_change(1 - options_.history, 0),
                    .step = timeline_.step,
                    .date_order = timeline_.order};
  if (timeline_.step) {
    table.forecast->cycles =
        cycles_between(timeline_.dates[rows_[0]], timeline_.dates[last_row], *timeline_.step);
  }
  return table;
}

void ForecastTable::encode(const TablePreprocessing& table) {
  if (other_columns_) return;
  encoding_ = table.forecast.value();
  target_scale_ = table.label_scaling.value_or(Scaling{}).std;
  other_columns_.emplace(sheet_, all_rows(rows_.back() + 1), table, cell_notes_);
}

void ForecastTable::features(std::span<const Index> origins, DType dtype, Tensor& result) const {
  std::vector<double> values;
  std::vector<Index> latest(std::min(options_.other_history, options_.history));
  Tensor others;
  for (const Index origin : origins) {
    for (Index i = 1 - options_.history; i <= 0; ++i) {
      values.push_back(change(origin, i) / encoding_.history_scale);
    }
    for (Index i = 0; i < std::ssize(latest); ++i) {
      latest[i] = rows_[std::max<Index>(origin + 1 - std::ssize(latest) + i, 0)];
    }
    other_columns_.value().gather(latest, DType::float64, others);
    const std::span<double> cells = others.values<double>();
    values.insert(values.end(), cells.begin(), cells.end());
    for (const Cycle cycle : encoding_.cycles) {
      add_place_in(cycle, timeline_.dates[rows_[origin]], values);
    }
  }
  const Shape shape{std::ssize(origins), std::ssize(values) / std::ssize(origins)};
  result = Tensor(TensorView(shape, values.data()), dtype);
}

void ForecastTable::targets(std::span<const Index> origins, Tensor& result) const {
  result.resize({std::ssize(origins), options_.horizon}, DType::float64);
  double* to = result.values<double>().data();
  for (const Index origin : origins) {
    for (Index i = 1; i <= options_.horizon; ++i) *to++ = change(origin, i) / target_scale_;
  }
}

void ForecastTable::add_to(Digest& content) const {
  content.add<double>(values_);
  content.add<Index>(rows_);
  for (const Date& date : timeline_.dates) content.add(std::span(&date.local, 1));
  other_columns_.value().add_to(content);
}

std::vector<std::string> ForecastTable::notes() const {
  std::vector<std::string> lines = sheet_.notes();
  cell_notes_.report(lines);
  return lines;
}

}  // namespace lamina
