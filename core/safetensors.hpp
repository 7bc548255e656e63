#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <lamina/tensor.hpp>

namespace lamina {

struct Safetensors {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

/// Throws an InputError that names the file.
[[nodiscard]] Safetensors read_safetensors(const std::filesystem::path& path);

/// Replaces the file whole or not at all. Equal contents give equal bytes.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);

/// Whether the file starts as a safetensors file does. False if it cannot be read.
[[nodiscard]] bool looks_like_safetensors(const std::filesystem::path& path);

}  // namespace lamina
