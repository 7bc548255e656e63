#pragma once

#include <lamina/config.hpp>
#include "core/json.hpp"

namespace lamina {

/// A config's `training` section.
[[nodiscard]] Json to_json(const TrainingConfig& training);
/// Throws the InputError that reading its JSON would.
void check_values(const TrainingConfig& training);

}  // namespace lamina
