#pragma once

#include <lamina/image_config.hpp>
#include "core/fields.hpp"

namespace lamina {

void fields(Object& object, ImageOptions& images);
void fields(Object& object, ImagePreprocessing& images);

/// Throws InputError unless it gives examples of the shape `input`.
void check_fit(const ImagePreprocessing& images, const Shape& input);

}  // namespace lamina
