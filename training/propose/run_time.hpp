#pragma once

// How long a proposed run takes on this machine, and how it is fitted to a budget.

#include "training/propose/draft.hpp"

namespace lamina::training {

/// In seconds.
struct RunTime {
  /// Reading the data, a pass through a frozen body, and the test.
  double once = 0;
  /// With its validation, and for all members of an ensemble. It is 0 for a head that learns from
  /// a cache.
  double epoch = 0;
  Index threads = 1;
};

/// Times a few steps of the draft's network, after the overrides, on random data.
[[nodiscard]] RunTime time_run(const Draft& draft, const ProposeOptions& options);

/// Throws InputError if `options.minutes` is no budget, or if the overrides set the epochs too.
void check_minutes(const ProposeOptions& options);

/// Gives the run as many epochs as `options.minutes` allows, if that is set, and reports its time.
/// Throws InputError if not even one fits.
void add_run_time(Draft& draft, const ProposeOptions& options);

}  // namespace lamina::training
