#pragma once

#include <string>

#include <lamina/tensor.hpp>

namespace lamina {

/// All of a .npy file that comes before its values. For up to four axes it is always as long.
[[nodiscard]] std::string npy_header(const Shape& shape, DType dtype);

}  // namespace lamina
