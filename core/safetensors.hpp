#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <lamina/precision.hpp>
#include <lamina/tensor.hpp>

namespace lamina {

using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  NamedTensors tensors;
  Metadata metadata;
};

using TensorSink = std::function<void(const std::string& name, Tensor tensor)>;
using PieceSink = std::function<void(TensorView piece)>;

/// A tensor that hands over its values a piece at a time, so that nobody holds a copy of it.
struct TensorSource {
  Shape shape;
  DType dtype;
  std::function<void(const PieceSink&)> read;
  /// A file may hold float32 values rounded to a half type. They are read back as float32.
  Precision stored_as = Precision::full;
};
using TensorSources = std::map<std::string, TensorSource>;

/// Throws an InputError that names the file.
[[nodiscard]] Safetensors read_safetensors(const std::filesystem::path& path);
/// Holds one tensor at a time, in the order of their names.
Metadata read_safetensors(const std::filesystem::path& path, const TensorSink& take);
/// The same for a file's contents. Its errors name no place.
Metadata read_safetensors(std::span<const std::byte> bytes, const TensorSink& take);

/// Replaces the file whole or not at all. Equal contents give equal bytes.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);
void write_safetensors(const std::filesystem::path& path, const TensorSources& tensors,
                       const Metadata& metadata);
/// What that file would hold.
[[nodiscard]] std::vector<std::byte> safetensors_bytes(const TensorSources& tensors,
                                                       const Metadata& metadata);

/// Whether the file starts as a safetensors file does. Throws InputError if it is a pickle,
/// or cannot be read.
[[nodiscard]] bool looks_like_safetensors(const std::filesystem::path& path);

}  // namespace lamina
