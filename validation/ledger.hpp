#pragma once

// Lets trials share the checks that they have in common.

#include <map>
#include <span>
#include <string>

#include "nn/plan/plan.hpp"
#include "validation/trial.hpp"

namespace lamina::validation {

/// A piece of a trial's work. Two that read the same prove the same.
struct Check {
  Phase phase;
  std::string subject;
};

/// The checks that have passed against one recording. One that fails is not entered, so every trial
/// that needs it runs it, and reports its own failure.
class Ledger {
 public:
  void enter(const Trial& trial, const Check& check, const Verdict& verdict);
  /// If all of the checks have passed for trials with the same back ends and limits, gives their
  /// verdicts to this one and returns true. Those of phases that it does not run are left out.
  [[nodiscard]] bool credit(Trial& trial, std::span<const Check> checks) const;
  void clear() { passed_.clear(); }
  [[nodiscard]] bool is_empty() const { return passed_.empty(); }

 private:
  std::map<std::string, Verdict> passed_;
};

/// All that tells a step from that of another plan for the same network, batch and mode.
[[nodiscard]] std::string signature_of(const Plan& plan, const Step& step);

}  // namespace lamina::validation
