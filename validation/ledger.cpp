#include "validation/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lamina::validation {
namespace {

std::string entry_for(const Trial& trial, const Check& check) {
  const TestCase& test = trial.test();
  const double least = test.elementwise ? test.elementwise->min_absolute_error : 0;
  return fmt::format("{} {} {} {} {} {} {} {}", fmt::ptr(&trial.backend()),
                     fmt::underlying(test.elsewhere), trial.result().limit, test.limit.has_value(),
                     test.elementwise.has_value(), least, fmt::underlying(check.phase),
                     check.subject);
}

std::string form_of(const Value& value) {
  return fmt::format("[{} {} {} {} {} {}]", to_string(value.shape), fmt::underlying(value.layout),
                     fmt::underlying(value.storage), fmt::ptr(&value.backend->device()),
                     value.needs_gradient, value.is_borrowed);
}

}  // namespace

void Ledger::enter(const Trial& trial, const Check& check, const Verdict& verdict) {
  if (verdict.passed && trial.runs(check.phase)) passed_[entry_for(trial, check)].add(verdict);
}

bool Ledger::credit(Trial& trial, std::span<const Check> checks) const {
  const auto is_missing = [&](const Check& check) {
    return trial.runs(check.phase) && !passed_.contains(entry_for(trial, check));
  };
  if (std::ranges::any_of(checks, is_missing)) return false;
  for (const Check& check : checks) {
    if (trial.runs(check.phase)) trial.take(check.phase, passed_.at(entry_for(trial, check)));
  }
  return true;
}

std::string signature_of(const Plan& plan, const Step& step) {
  const Requirements& needs = step.helper->requirements();
  std::string text = fmt::format("{} {} {}-{} {} {} {}", fmt::ptr(step.backend),
                                 fmt::underlying(step.kind), step.layers.begin, step.layers.end,
                                 needs.algorithm, step.loss.has_value(), step.runs_backward);
  if (step.is_dropped()) return text;
  const Value& input = plan.values[step.inputs.front()];
  const Value& output = plan.values[step.output];
  const bool forward_in_place = plan.values[input.origin].data == output.data;
  const bool backward_in_place =
      input.gradient == output.gradient || input.gradient == plan.values[input.origin].data;
  text += fmt::format(" {} {} {} {} {}", forward_in_place, backward_in_place, needs.saved_bytes,
                      needs.forward_scratch_bytes.shared, needs.backward_scratch_bytes.shared);
  for (const Index value : step.inputs) text += form_of(plan.values[value]);
  return text + form_of(output);
}

}  // namespace lamina::validation
