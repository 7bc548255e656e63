#pragma once

#include <lamina/preprocessing.hpp>
#include <lamina/tensor.hpp>

namespace lamina {

/// Throws InputError unless it gives examples of the shape `input`.
void check_fit(const ImagePreprocessing& images, const Shape& input);
void check_fit(const TablePreprocessing& table, const Shape& input);

}  // namespace lamina
