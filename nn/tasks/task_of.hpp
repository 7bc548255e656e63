#pragma once

#include <functional>
#include <span>
#include <string_view>

#include <lamina/task.hpp>
#include "core/layout.hpp"

namespace lamina {

struct Layer;

struct detail::TaskFactory {
  static Task make(const Layer& last);
  static bool allows_unlabelled(const Task& task) { return task.allows_unlabelled_; }
  static bool gives_logits(const Task& task) { return task.gives_logits_; }
  /// Whether each output is a probability of its own, or its logit.
  static bool has_sigmoids(const Task& task) { return task.loss_ == Loss::binary_cross_entropy; }
};

/// Of a network that ends in this resolved layer.
[[nodiscard]] Task task_of(const Layer& last);

/// Whether there are outputs for each pixel or step. A sequence may have more steps than the
/// network's input, so even one counts.
[[nodiscard]] inline bool has_positions(const Task& task) {
  return task.positions() > 1 || is_sequence(task.outputs());
}

/// How many of an example's positions are not padding.
using RealPositions = std::function<Index(Index example)>;

/// As `Task::check_labels` and then `check_probabilities`, for a batch whose outputs have just this
/// shape. It passes over padding.
void check_labels_of(const Task& task, const Shape& outputs, TensorView labels,
                     const RealPositions& real);

/// Throws InputError if the task has a single sigmoid output, and a label is not from 0 to 1.
void check_probabilities(const Task& task, TensorView targets);

std::span<const std::string_view> names_of(TaskKind kind);

}  // namespace lamina
