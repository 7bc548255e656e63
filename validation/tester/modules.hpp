#pragma once

// One function for each TestModule. None lets out what the layer throws.

#include <vector>

#include "validation/tester/checks.hpp"
#include "validation/tester/subject.hpp"

namespace lamina::tester {

using Checks = std::vector<LayerCheck>;

[[nodiscard]] Checks check_gradients(const Subject& subject);
[[nodiscard]] Checks check_independence(const Subject& subject);
/// The part of `independence` that is for sequences. It is empty unless the layer takes lengths.
[[nodiscard]] Checks check_sequences(const Subject& subject);
[[nodiscard]] Checks check_round_trip(const Subject& subject);
[[nodiscard]] Checks check_helpers(const Subject& subject);
/// A check passes if its back end could be timed. No time is too long.
[[nodiscard]] Checks measure_performance(const Subject& subject,
                                         std::vector<LayerPerformance>& times);

/// A causal layer's predictions of a few steps at a time, against the reference's of all steps.
[[nodiscard]] LayerCheck check_steps(const Subject& subject, const Backend& backend,
                                     const Sample& sample);

}  // namespace lamina::tester
