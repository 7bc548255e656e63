#include "nn/tasks/class_names.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>

namespace lamina {

std::vector<std::string> numbered_classes(Index count) {
  std::vector<std::string> names(count);
  for (Index id = 0; id < count; ++id) names[id] = std::to_string(id);
  return names;
}

std::vector<std::string> checked_class_names(const Task& task, std::vector<std::string> names) {
  if (names.size() == 1 && task.is_binary()) {
    // One name is the output's. "0" is what format version 1 stored when there was none.
    return names[0] == "0" ? numbered_classes(2) : std::vector{"not " + names[0], names[0]};
  }
  if (std::ssize(names) != task.classes()) {
    throw InputError(
        fmt::format("the network has {} classes, but {} names were given; give one each",
                    task.classes(), names.size()));
  }
  return names;
}

}  // namespace lamina
