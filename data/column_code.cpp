#include "data/column_code.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numbers>

namespace lamina {
namespace {

bool is_cycle(DatePart part) { return part == DatePart::year_cycle || part == DatePart::day_cycle; }

/// Near 0 it is the z-score itself, and it never passes 3.
double smoothly_clipped(double z) {
  return std::isinf(z) ? std::copysign(3.0, z) : z / std::hypot(1.0, z / 3);
}

}  // namespace

Index effects_of(const ColumnEncoding& column) {
  if (!column.code || column.categories.empty()) return 0;
  return std::ssize(column.code->effects) / std::ssize(column.categories);
}

Index inputs_of(DatePart part) {
  switch (part) {
    case DatePart::year_cycle: return 8;
    case DatePart::month: return 12;
    case DatePart::day: return 31;
    case DatePart::weekday: return 7;
    case DatePart::day_cycle: return 4;
    case DatePart::hour: break;
  }
  return 24;
}

Index inputs_of_code(const ColumnEncoding& column) {
  if (!column.code) return 0;
  const ColumnCode& code = *column.code;
  if (!column.scaling) {
    const bool has_pool = code.common_categories < std::ssize(column.categories);
    return code.common_categories + (has_pool ? 1 : 0) + effects_of(column);
  }
  Index inputs = (code.marks_empty ? 2 : 1) + std::max<Index>(std::ssize(code.edges) - 1, 0);
  for (const DatePart part : code.date_parts) inputs += inputs_of(part);
  return inputs;
}

double part_of_date(DatePart part, double days) {
  namespace chrono = std::chrono;
  const chrono::sys_days day{chrono::days(static_cast<Index>(std::floor(days)))};
  const chrono::year_month_day date(day);
  const double time = days - std::floor(days);
  switch (part) {
    case DatePart::year_cycle:
      return static_cast<double>((day - chrono::sys_days(date.year() / 1 / 1)).count()) / 366;
    case DatePart::month: return static_cast<unsigned>(date.month()) - 1;
    case DatePart::day: return static_cast<unsigned>(date.day()) - 1;
    case DatePart::weekday: return chrono::weekday(day).iso_encoding() - 1;
    case DatePart::day_cycle: return time;
    case DatePart::hour: break;
  }
  constexpr double rounding = 1e-7;  // of a count of days, and less than a millisecond
  return std::min(std::floor(24 * time + rounding), 23.0);
}

CellCoder::CellCoder(const ColumnEncoding& column)
    : scaling_(column.scaling),
      range_(column.range.value_or(ColumnRange{})),
      code_(column.code.value_or(ColumnCode{})),
      width_(inputs_of_code(column)),
      effects_(effects_of(column)) {
  code_.effects = std::vector<double>();
  code_.centres.resize(width_, 0);
  code_.weights.resize(width_, 1);
}

template <class T>
void CellCoder::write(double value, const float* effects, T* inputs) const {
  const double* centres = code_.centres.data();
  const double* weights = code_.weights.data();
  std::fill_n(inputs, width_, T{0});
  if (std::isnan(value)) {
    // All but its mark stay at their centres.
    if (code_.marks_empty) inputs[1] = static_cast<T>((1 - centres[1]) * weights[1]);
    return;
  }
  if (!scaling_) {
    write_category(static_cast<Index>(value), effects, inputs);
  } else if (code_.is_date) {
    // Nothing says that a trend goes on, so it stops where the training rows do.
    write_date_parts(value,
                     write_number(std::min(std::max(value, range_.min), range_.max), inputs));
  } else {
    write_number(value, inputs);
  }
  for (Index i = 0; i < width_; ++i) {
    inputs[i] = static_cast<T>((inputs[i] - centres[i]) * weights[i]);
  }
}

template <class T>
T* CellCoder::write_number(double value, T* inputs) const {
  *inputs = static_cast<T>(smoothly_clipped(scaling_.value_or(Scaling{}).apply(value)));
  inputs += code_.marks_empty ? 2 : 1;
  const std::vector<double>& edges = code_.edges;
  if (edges.empty()) return inputs;
  const Index pieces = std::ssize(edges) - 1;
  const Index passed = std::ranges::upper_bound(edges, value) - edges.begin() - 1;
  if (passed > 0) std::fill_n(inputs, passed, T{1});
  if (passed >= 0 && passed < pieces) {
    inputs[passed] = static_cast<T>((value - edges[passed]) / (edges[passed + 1] - edges[passed]));
  }
  return inputs + pieces;
}

template <class T>
void CellCoder::write_date_parts(double days, T* inputs) const {
  for (const DatePart part : code_.date_parts) {
    const double place = part_of_date(part, days);
    for (Index i = 0; is_cycle(part) && 2 * i < inputs_of(part); ++i) {
      const double angle = 2 * std::numbers::pi * place * static_cast<double>(i + 1);
      inputs[2 * i] = static_cast<T>(std::sin(angle));
      inputs[2 * i + 1] = static_cast<T>(std::cos(angle));
    }
    if (!is_cycle(part)) inputs[static_cast<Index>(place)] = 1;
    inputs += inputs_of(part);
  }
}

template <class T>
void CellCoder::write_category(Index place, const float* effects, T* inputs) const {
  const Index common = code_.common_categories;
  const Index slot = place >= 0 && place < common ? place : common;
  if (slot < width_ - effects_) inputs[slot] = 1;
  std::copy_n(effects, effects_, inputs + width_ - effects_);
}

template void CellCoder::write(double, const float*, float*) const;
template void CellCoder::write(double, const float*, double*) const;

}  // namespace lamina
