#pragma once

#include <filesystem>

namespace lamina {

/// The safetensors file in a model's folder, or the path itself if it is no folder. Throws an
/// InputError that says what the folder has instead.
[[nodiscard]] std::filesystem::path weights_file(const std::filesystem::path& path);

/// Whether it is a folder that holds weights of any format.
[[nodiscard]] bool is_model_folder(const std::filesystem::path& path);

}  // namespace lamina
