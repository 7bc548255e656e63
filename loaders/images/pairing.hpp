#pragma once

// Finds the mask or the target of each image, by its name.

#include <string>
#include <vector>

#include <lamina/data_config.hpp>

namespace lamina {

[[nodiscard]] inline bool has_pairs(const DataSource& source) {
  return source.type == DataFormat::image_folder &&
         (!source.masks.empty() || !source.targets.empty());
}

/// That of a source that `has_pairs`.
[[nodiscard]] inline const std::filesystem::path& folder_of_partners(const DataSource& source) {
  return source.masks.empty() ? source.targets : source.masks;
}

struct ImagePair {
  std::string image;
  /// If it is empty, `fault` says why.
  std::string partner{};
  std::string fault{};
};

/// In the order of the images' paths. Throws InputError if there is no pair at all.
[[nodiscard]] std::vector<ImagePair> list_pairs(const DataSource& source,
                                                std::vector<std::string>& warnings);

/// Takes those out of a folder's `files` that are named as the masks of others among them.
void leave_out_masks(const std::filesystem::path& folder, std::vector<std::string>& files,
                     std::vector<std::string>& warnings);

}  // namespace lamina
