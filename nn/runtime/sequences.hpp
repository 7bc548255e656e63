#pragma once

// Batches of sequences, whose examples may differ in length, and which need not have the network's
// own number of steps.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nn/plan/graph.hpp"
#include "nn/runtime/batch_view.hpp"

namespace lamina {

/// How many steps checked features have, with their padding. It is 0 if they are no sequences.
[[nodiscard]] Index steps_of(const Graph& graph, TensorView features);
/// Whether it is one that a plan for the network's own shapes runs, with no lengths.
[[nodiscard]] bool is_plain(const Graph& graph, const BatchView& batch);

/// Why the network cannot run on a sequence of this length, as the rest of a sentence.
[[nodiscard]] std::optional<std::string> obstacle_in(const Graph& graph, Index length);

// These take features whose shape has been checked, and throw an InputError that names an example.
void check_lengths(const Graph& graph, const BatchView& batch);
/// It takes checked lengths.
void check_ids(const Graph& graph, const BatchView& batch);

/// Makes `lengths` those of a checked batch of sequences, whether or not it gives any.
void read_lengths(const Graph& graph, const BatchView& batch, std::vector<Index>& lengths);

/// `PlanKey::steps` for a checked batch: that of its longest example, rounded up so that a few
/// plans serve all lengths.
[[nodiscard]] Index planned_steps(const Graph& graph, const BatchView& batch);

/// Some steps of each example of a tensor whose last axis has `total` of them.
struct StepSelection {
  Index total = 0;
  /// Each example gives this many.
  Lengths counts{};
  Index first = 0;
};

/// Fills `to`, whose examples have `to_steps` steps, with the selected ones and then zeros.
void copy_steps(TensorView from, const StepSelection& selection, DType dtype, void* to,
                Index to_steps);
/// The same into a tensor of [N, channels, to_steps].
void copy_steps(TensorView from, const StepSelection& selection, DType dtype, Tensor& to,
                Index to_steps);
/// The real steps of all examples in a row, as one example of [1, channels, steps].
[[nodiscard]] Tensor pack_steps(TensorView from, const Lengths& lengths);

/// Whether the features and the labels of a checked batch are finite, apart from their padding.
[[nodiscard]] bool has_finite_values(const Graph& graph, const BatchView& batch);
/// The labels of a checked batch, which are packed so if they have padding.
[[nodiscard]] Tensor labels_without_padding(const Graph& graph, const BatchView& batch);

}  // namespace lamina
