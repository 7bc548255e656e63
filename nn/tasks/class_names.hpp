#pragma once

#include <string>
#include <vector>

#include <lamina/task.hpp>

namespace lamina {

/// "0", "1" and so on: the names of classes that have none.
[[nodiscard]] std::vector<std::string> numbered_classes(Index count);

/// `names`, with one for each of the task's classes, or else it throws InputError.
[[nodiscard]] std::vector<std::string> checked_class_names(const Task& task,
                                                           std::vector<std::string> names);

}  // namespace lamina
