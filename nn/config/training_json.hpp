#pragma once

#include <lamina/config.hpp>
#include "nn/config/config_json.hpp"

namespace lamina {

/// A config's `training` section.
[[nodiscard]] Json to_json(const TrainingConfig& training);

}  // namespace lamina
