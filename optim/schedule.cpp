#include "optim/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

namespace lamina {

static std::span<const std::string_view> names_of(Unit /*unit*/) {
  static constexpr std::string_view names[] = {"epoch", "iteration"};
  return names;
}

namespace {

void own_fields(Object& object, StepSchedule& schedule) {
  object.required("initial", schedule.initial, non_negative);
  object.required("decay", schedule.decay, non_negative);
  object.required("step", schedule.step, size_from_one);
}

double value_at(const StepSchedule& schedule, Index time) {
  const Index steps_taken = time / schedule.step;
  return schedule.initial * std::pow(schedule.decay, static_cast<double>(steps_taken));
}

void own_fields(Object& object, ExponentialSchedule& schedule) {
  object.required("initial", schedule.initial, non_negative);
  object.required("decay", schedule.decay, non_negative);
}

double value_at(const ExponentialSchedule& schedule, Index time) {
  return schedule.initial * std::pow(schedule.decay, static_cast<double>(time));
}

void own_fields(Object& object, CosineSchedule& schedule) {
  object.required("initial", schedule.initial, non_negative);
  object.optional("final", schedule.final, non_negative);
  std::optional<Index> length;
  if (schedule.length != 0) length = schedule.length;
  object.optional("length", length, size_from_one);
  schedule.length = length.value_or(0);
}

double value_at(const CosineSchedule& schedule, Index time) {
  if (schedule.length == 0) return schedule.initial;  // no run has given it one yet
  const double done =
      std::min(static_cast<double>(time) / static_cast<double>(schedule.length), 1.0);
  return std::lerp(schedule.final, schedule.initial, (1 + std::cos(std::numbers::pi * done)) / 2);
}

void own_fields(Object& object, PiecewiseSchedule& schedule) {
  object.optional("boundaries", schedule.boundaries, size_from_zero);
  object.required("values", schedule.values, non_negative);
}

double value_at(const PiecewiseSchedule& schedule, Index time) {
  return schedule
      .values[std::ranges::upper_bound(schedule.boundaries, time) - schedule.boundaries.begin()];
}

void check_pieces(const Field& field, const PiecewiseSchedule& schedule) {
  const std::vector<Index>& boundaries = schedule.boundaries;
  if (std::ranges::adjacent_find(boundaries, std::greater_equal{}) != boundaries.end()) {
    field.member("boundaries").expected("a list in which each is larger than the one before");
  }
  if (schedule.values.size() != boundaries.size() + 1) {
    field.member("values").expected(
        fmt::format("{} rates, one more than there are boundaries", boundaries.size() + 1));
  }
}

template <class... Schedules>
void transfer_schedule(Object& object, std::variant<double, Schedules...>& rate) {
  static constexpr std::string_view names[] = {Schedules::type...};
  std::size_t index = rate.index() - 1;
  object.type(index, names, "schedule");
  const auto transfer_if_chosen = [&]<class Schedule>(Schedule fresh) {
    if (Schedule::type != names[index]) return;
    if (!object.writing()) rate = std::move(fresh);
    auto& schedule = std::get<Schedule>(rate);
    object.optional("unit", schedule.unit);
    own_fields(object, schedule);
    object.optional("warmup_iterations", schedule.warmup_iterations, size_from_zero);
  };
  (transfer_if_chosen(Schedules{}), ...);
}

struct RateAt {
  Index iteration;
  Index epoch;

  double operator()(double constant) const { return constant; }

  template <class Schedule>
  double operator()(const Schedule& schedule) const {
    const double value = value_at(schedule, schedule.unit == Unit::epoch ? epoch : iteration);
    if (iteration >= schedule.warmup_iterations) return value;
    return value * static_cast<double>(iteration + 1) /
           static_cast<double>(schedule.warmup_iterations);
  }
};

}  // namespace

double rate_at(const LearningRate& rate, Index iteration, Index epoch) {
  return std::visit(RateAt{iteration, epoch}, rate);
}

void transfer(const Field& field, LearningRate& rate) {
  const auto constant = [&](const Field& number) {
    if (!number.writing()) rate = 0.0;
    number.transfer(std::get<double>(rate), non_negative);
  };
  const auto schedule = [&](const Field& members) {
    transfer_object(members, [&](Object& object) { transfer_schedule(object, rate); });
  };
  transfer_either(field,
                  field.reading() ? !field.is_object() : std::holds_alternative<double>(rate),
                  constant, schedule);
  const auto* pieces = std::get_if<PiecewiseSchedule>(&rate);
  if (pieces != nullptr && field.reading()) check_pieces(field, *pieces);
}

}  // namespace lamina
