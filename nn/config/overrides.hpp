#pragma once

#include <lamina/config.hpp>
#include "core/json.hpp"

namespace lamina {

/// A config's JSON, or some of its sections, as the overrides change it. Only reading the result
/// tells whether their keys and values are valid.
[[nodiscard]] Json with_overrides(Json config, const Overrides& overrides);

/// As `Config::load`, for a config that has no file. Its paths stay as they are written.
[[nodiscard]] Config config_of_json(const Json& json, const Overrides& overrides);

}  // namespace lamina
