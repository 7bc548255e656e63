#include "optim/updater.hpp"

#include <algorithm>
#include <cmath>

#include "optim/schedule.hpp"

namespace lamina {

static void fields(Object& object, Nesterovs& updater) {
  object.optional("momentum", updater.momentum, zero_to_below_one);
}

static void fields(Object& /*object*/, Sgd& /*updater*/) {}

static void fields(Object& object, Adam& updater) {
  object.optional("beta1", updater.beta1, zero_to_below_one);
  object.optional("beta2", updater.beta2, zero_to_below_one);
  object.optional("eps", updater.eps, positive);
}

static void fields(Object& object, RmsProp& updater) {
  object.optional("decay", updater.decay, zero_to_below_one);
  object.optional("eps", updater.eps, positive);
}

static void fields(Object& object, Muon& updater) {
  object.optional("momentum", updater.momentum, zero_to_below_one);
  object.optional("steps", updater.steps, Bounds{.low = 1, .high = 20});
  object.optional("beta1", updater.beta1, zero_to_below_one);
  object.optional("beta2", updater.beta2, zero_to_below_one);
  object.optional("eps", updater.eps, positive);
}

void fields(Object& object, Updater& updater) {
  transfer_tagged(object, updater, "updater");
  std::visit(
      [&](auto& chosen) {
        object.optional("learning_rate", chosen.learning_rate);
        object.optional("clip_norm", chosen.clip_norm, positive);
        object.optional("clip_value", chosen.clip_value, positive);
      },
      updater);
}

namespace {

using Kind = UpdateRule::Kind;

UpdateRule rule_of(const Nesterovs& updater, double /*steps*/) {
  return {.kind = Kind::nesterovs, .momentum = updater.momentum};
}

UpdateRule rule_of(const Sgd& /*updater*/, double /*steps*/) { return {.kind = Kind::sgd}; }

template <class AdamOrMuon>
UpdateRule adam_rule(const AdamOrMuon& updater, double steps) {
  return {.kind = Kind::adam,
          .momentum = updater.beta1,
          .square_decay = updater.beta2,
          .eps = updater.eps,
          .mean_correction = 1 / (1 - std::pow(updater.beta1, steps)),
          .root_correction = 1 / std::sqrt(1 - std::pow(updater.beta2, steps))};
}

UpdateRule rule_of(const Adam& updater, double steps) { return adam_rule(updater, steps); }

UpdateRule rule_of(const Muon& updater, double steps) {
  UpdateRule rule = adam_rule(updater, steps);
  rule.matrix_momentum = updater.momentum;
  rule.matrix_steps = updater.steps;
  return rule;
}

UpdateRule rule_of(const RmsProp& updater, double /*steps*/) {
  return {.kind = Kind::rmsprop, .square_decay = updater.decay, .eps = updater.eps};
}

}  // namespace

UpdateRule update_rule(const Updater& updater, Index iteration, Index epoch, Index skipped) {
  return std::visit(
      [&](const auto& chosen) {
        UpdateRule rule = rule_of(chosen, static_cast<double>(iteration - skipped + 1));
        rule.rate = rate_at(chosen.learning_rate, iteration, epoch);
        rule.gradient_limit = chosen.clip_value.value_or(rule.gradient_limit);
        return rule;
      },
      updater);
}

const LearningRate& learning_rate_in(const Updater& updater) {
  return std::visit([](const auto& chosen) -> const LearningRate& { return chosen.learning_rate; },
                    updater);
}

const CosineSchedule* schedule_with_length(const Updater& updater) {
  return std::get_if<CosineSchedule>(&learning_rate_in(updater));
}

void set_schedule_length(Updater& updater, Index length) {
  const auto set = [&](auto& chosen) {
    if (auto* schedule = std::get_if<CosineSchedule>(&chosen.learning_rate)) {
      schedule->length = length;
    }
  };
  std::visit(set, updater);
}

std::optional<double> clip_norm_of(const Updater& updater) {
  return std::visit([](const auto& chosen) { return chosen.clip_norm; }, updater);
}

double clipping_scale(double norm, double clip_norm) {
  return std::min(clip_norm / (norm + 1e-6), 1.0);  // as PyTorch does, so that runs compare
}

std::span<const std::string_view> state_names(const Updater& updater) {
  static constexpr std::string_view velocity[] = {"velocity"};
  static constexpr std::string_view moments[] = {"mean_square", "mean"};
  if (std::holds_alternative<Nesterovs>(updater)) return velocity;
  if (std::holds_alternative<Adam>(updater) || std::holds_alternative<Muon>(updater))
    return moments;
  if (std::holds_alternative<RmsProp>(updater)) return std::span(moments).first(1);
  return {};
}

}  // namespace lamina
