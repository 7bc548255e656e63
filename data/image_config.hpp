#pragma once

#include <lamina/image_config.hpp>
#include "core/fields.hpp"

namespace lamina {

void fields(Object& object, ImageOptions& images);
void fields(Object& object, ImagePreprocessing& images);

/// Whether an `input` of [C, H, W] can be cut from pictures that are scaled to `shorter_side`.
[[nodiscard]] bool scaling_suits(const ImagePreprocessing& images, const Shape& input);

/// Throws InputError unless it gives examples of the shape `input`.
void check_fit(const ImagePreprocessing& images, const Shape& input);

}  // namespace lamina
