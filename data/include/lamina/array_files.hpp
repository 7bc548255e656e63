#pragma once

// Arrays in files. Readers take plain or gzip files, and throw an InputError that names the file.
// Unsigned bytes are read as uint8, other integers and booleans as int64, and float16 as float32.

#include <filesystem>

#include <lamina/tensor.hpp>

namespace lamina {

/// The format of MNIST.
[[nodiscard]] Tensor read_idx(const std::filesystem::path& path);

/// NumPy's format, in C or Fortran order and either byte order.
[[nodiscard]] Tensor read_npy(const std::filesystem::path& path);

/// Either of the two, told apart by content.
[[nodiscard]] Tensor read_array(const std::filesystem::path& path);

/// Replaces the file whole or not at all.
void write_npy(const std::filesystem::path& path, TensorView tensor);

}  // namespace lamina
