#pragma once

#include <span>
#include <string_view>

#include <lamina/task.hpp>

namespace lamina {

struct Layer;

/// Of a network that ends in this resolved layer.
[[nodiscard]] Task task_of(const Layer& last);

/// Throws InputError if the task has a single sigmoid output, and a label is not from 0 to 1.
void check_probabilities(const Task& task, TensorView targets);

std::span<const std::string_view> names_of(TaskKind kind);

}  // namespace lamina
