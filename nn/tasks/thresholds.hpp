#pragma once

// Decision thresholds: which tasks take them, and the class that one chooses.

#include <optional>
#include <vector>

#include <lamina/preprocessing.hpp>
#include <lamina/task.hpp>

namespace lamina {

/// Whether each example is of one of two classes, and gets a probability for class 1.
[[nodiscard]] bool has_two_classes(const Task& task, std::optional<TaskKind> kind);

/// Throws InputError unless they suit the task, as one of that kind.
void check_thresholds(const std::vector<double>& thresholds, std::optional<TaskKind> kind,
                      const Task& task);

/// What the probability of class 1 of two must pass. Unset if the likeliest class is taken.
[[nodiscard]] std::optional<double> class_threshold(const Task& task,
                                                    const Preprocessing& preprocessing);

/// `task.best_classes`, but with the class first that the `threshold` chooses.
[[nodiscard]] std::vector<RankedClass> chosen_classes(const Task& task,
                                                      std::optional<double> threshold,
                                                      TensorView outputs, Index count);

}  // namespace lamina
