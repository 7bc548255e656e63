#pragma once

#include <filesystem>
#include <vector>

#include <lamina/tensor.hpp>

namespace lamina {

/// Throws InputError if some `rows` hold NaN, or a value that is infinite in the network's type.
void require_finite(TensorView array, const std::vector<Index>& rows, DType dtype,
                    const std::filesystem::path& file);

}  // namespace lamina
