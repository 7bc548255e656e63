#pragma once

// Tells what a file holds, by its extension or else by how it starts.

#include <filesystem>
#include <string>

namespace lamina {

/// In lower case, with its dot.
[[nodiscard]] std::string lower_case_extension(const std::filesystem::path& path);

[[nodiscard]] bool is_named_as_table(const std::filesystem::path& path);
/// Whether it starts as a `.npy` or an IDX file does.
[[nodiscard]] bool starts_as_array(const std::filesystem::path& path);

}  // namespace lamina
