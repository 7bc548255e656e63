#include "optim/updater.hpp"

#include <cmath>

namespace lamina {

static std::span<const std::string_view> names_of(Unit /*unit*/) {
  static constexpr std::string_view names[] = {"epoch", "iteration"};
  return names;
}

static void fields(Object& object, StepSchedule& schedule) {
  std::size_t only_type = 0;
  object.type(only_type, std::span(&StepSchedule::type, 1), "schedule");
  object.optional("unit", schedule.unit);
  object.required("initial", schedule.initial, non_negative);
  object.required("decay", schedule.decay, non_negative);
  object.required("step", schedule.step, size_from_one);
}

static void transfer(const Field& field, LearningRate& rate) {
  if (field.reading()) rate = field.is_object() ? LearningRate(StepSchedule{}) : LearningRate(0.0);
  if (auto* constant = std::get_if<double>(&rate)) {
    field.transfer(*constant, non_negative);
  } else {
    transfer(field, std::get<StepSchedule>(rate));
  }
}

static void fields(Object& object, Nesterovs& updater) {
  object.optional("learning_rate", updater.learning_rate);
  object.optional("momentum", updater.momentum, zero_to_below_one);
}

static void fields(Object& object, Sgd& updater) {
  object.optional("learning_rate", updater.learning_rate);
}

void fields(Object& object, Updater& updater) { transfer_tagged(object, updater, "updater"); }

namespace {

double rate_at(const LearningRate& rate, Index iteration, Index epoch) {
  const auto* schedule = std::get_if<StepSchedule>(&rate);
  if (schedule == nullptr) return std::get<double>(rate);
  const Index steps_taken = (schedule->unit == Unit::epoch ? epoch : iteration) / schedule->step;
  return schedule->initial * std::pow(schedule->decay, static_cast<double>(steps_taken));
}

}  // namespace

UpdateRule update_rule(const Updater& updater, Index iteration, Index epoch) {
  const double rate = std::visit(
      [&](const auto& chosen) { return rate_at(chosen.learning_rate, iteration, epoch); }, updater);
  if (const auto* nesterovs = std::get_if<Nesterovs>(&updater)) {
    return {UpdateRule::Kind::nesterovs, rate, nesterovs->momentum};
  }
  return {UpdateRule::Kind::sgd, rate};
}

std::span<const std::string_view> state_names(const Updater& updater) {
  static constexpr std::string_view velocity[] = {"velocity"};
  if (std::holds_alternative<Nesterovs>(updater)) return velocity;
  return {};
}

}  // namespace lamina
