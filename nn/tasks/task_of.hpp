#pragma once

#include <functional>
#include <span>
#include <string_view>

#include <lamina/task.hpp>

namespace lamina {

struct Layer;

struct detail::TaskFactory {
  static Task make(const Layer& last);
  static bool allows_unlabelled(const Task& task) { return task.allows_unlabelled_; }
};

/// Of a network that ends in this resolved layer.
[[nodiscard]] Task task_of(const Layer& last);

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
