#pragma once

#include <span>
#include <string_view>

#include <lamina/task.hpp>

namespace lamina {

struct Layer;

/// Of a network that ends in this resolved layer.
[[nodiscard]] Task task_of(const Layer& last);

std::span<const std::string_view> names_of(TaskKind kind);

}  // namespace lamina
