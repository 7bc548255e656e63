#pragma once

// Passes that carry state take a batch of sequences in parts: the steps of a caller, or those of
// truncated backpropagation.

#include <vector>

#include "validation/recording.hpp"

namespace lamina::validation {

/// How many steps of a sequence are trained on. With truncated backpropagation they make two parts
/// and a half, which show all that further parts would.
[[nodiscard]] Index most_trained_steps(const Graph& graph);
/// A checked batch with no example past that.
[[nodiscard]] DataSet with_few_parts(const Graph& graph, DataSet batch);

/// The passes of a training step on a checked batch: one, unless backpropagation is truncated.
[[nodiscard]] std::vector<Part> training_parts(const Engine& engine, const DataSet& batch);

/// Cuts sequences into single steps and longer runs, each kind at the start and late in them.
[[nodiscard]] std::vector<Range> stepping_ranges(Index steps);

/// What `step` is to give for some of the `total` steps of the first few examples, from a
/// prediction of the whole sequences.
[[nodiscard]] RecordedPart slice_of(const Graph& graph, const Recording& whole, Index examples,
                                    Range steps, Index total);

/// Runs a pass from the state that the parts before `recording` leave. In those, each step that has
/// a state gets its recorded inputs, so a fault in a state stays in its own layer. If a back end is
/// given, the pass must run no other's steps.
double run_after_earlier_parts(Engine& engine, const Recording& recording, const PlanKey& key,
                               Pass pass, const Backend* only = nullptr);

}  // namespace lamina::validation
