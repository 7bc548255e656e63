#pragma once

// Link lamina::loaders.

#include <lamina/config.hpp>

namespace lamina {

/// If the config leaves `network.input` out, this reads its training data, a table or an array, and
/// gives the config with the shape of one example filled in. Any other config comes back as it is.
[[nodiscard]] Config with_input_from_data(Config config);

}  // namespace lamina
