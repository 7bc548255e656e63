#pragma once

// Finds the images in folders. Hidden and system entries are passed over, and errors name the
// folder.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

/// How the name of a Grad-CAM overlay ends. No search takes such a file for an image.
constexpr std::string_view overlay_ending = ".gradcam.png";

/// By its extension, so that a damaged photo is reported and not passed over, or else its content.
[[nodiscard]] bool is_meant_as_image(const std::filesystem::path& file);

/// At any depth, in the order of their paths. `warnings` may hear of the other files.
[[nodiscard]] std::vector<std::string> find_images(const std::filesystem::path& folder,
                                                   std::vector<std::string>* warnings = nullptr);
[[nodiscard]] std::vector<std::string> images_directly_in(const std::filesystem::path& folder);
/// Their names, sorted.
[[nodiscard]] std::vector<std::string> folders_in(const std::filesystem::path& folder);

/// How the paths start that `find_images(outer)` gives for the files in `inner`. Empty unless that
/// is a folder inside it.
[[nodiscard]] std::optional<std::string> start_of_paths_in(const std::filesystem::path& inner,
                                                           const std::filesystem::path& outer);

/// If there are any `files`, adds a line that counts them, names the first, and says what they are.
void warn_of_left_out(const std::filesystem::path& folder, std::string_view what,
                      const std::vector<std::string>& files, std::vector<std::string>& warnings);

/// One folder for each class.
struct ImageFolder {
  std::vector<std::string> classes{};
  std::vector<std::string> files{};
  /// For each file, its place in `classes`.
  std::vector<Index> labels{};
  std::vector<std::string> warnings{};
};

[[nodiscard]] ImageFolder list_image_folder(const std::filesystem::path& folder);

}  // namespace lamina
