#pragma once

#include <string>
#include <vector>

#include "validation/ledger.hpp"
#include "validation/plumbing.hpp"
#include "validation/recording.hpp"
#include "validation/rounding.hpp"
#include "validation/trial.hpp"

namespace lamina::validation {

struct ReplayOptions {
  /// The phases that get what the two directions find.
  Phase forward_phase = Phase::forward;
  Phase backward_phase = Phase::backward;
  std::string stage{};
  /// How many times each call runs. The runs must give the same bits.
  int runs = 1;
  bool check_conversions = true;
  /// Of the same recording. If it is null, a tensor is judged by the limit alone.
  Rounding* rounding = nullptr;
  /// Of the same recording. If it is given, a step that has passed already does not run.
  Ledger* ledger = nullptr;
  /// Whether it must have passed in the trial's own workspace mode.
  bool in_own_workspace = true;
  /// Whether the engine is to be left with the recorded gradients and statistics, for an update.
  bool leaves_gradients = false;
  SpareTensors* scratch = nullptr;
};

/// Runs a plan of `engine`, whose state is that of the recording, and compares each step under test
/// with the recording. Every such step gets the recorded input and upstream gradient, so a fault
/// stays in its own layer, and the other layers need not run at all.
///
/// Returns the loss: the recorded one, unless the output layer is under test.
double replay(Engine& engine, const PlanKey& key, const DataSet& batch, const Recording& recording,
              const ReplayOptions& options, Trial& trial);

/// The checks that a replay of this plan makes.
[[nodiscard]] std::vector<Check> checks_of(const Plan& plan, const ReplayOptions& options,
                                           const Trial& trial);

}  // namespace lamina::validation
