#pragma once

// Pictures in the caller's memory.

#include <cstdint>

#include <lamina/prediction.hpp>
#include "loaders/images/transform.hpp"

namespace lamina {

/// Throws an InputError that says what was expected.
void check_pixels(const Pixels& pixels);

/// What `transform.prepare` gives for a lossless file of the same checked pixels.
[[nodiscard]] Picture prepare_pixels(const Pixels& pixels, const ImageTransform& transform);

}  // namespace lamina
