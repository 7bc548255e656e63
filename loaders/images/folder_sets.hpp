#pragma once

// Tells whether the folders in an `image_folder` are classes, or sets that each hold the classes.

#include <functional>
#include <string>
#include <vector>

#include <lamina/data_config.hpp>

namespace lamina {

/// Whether folders of these names could be the network's classes.
using CouldBeClasses = std::function<bool(const std::vector<std::string>& names)>;

struct FolderSets {
  DataConfig data;
  /// What was left out or guessed.
  std::vector<std::string> warnings{};
};

/// Whether both are named for one kind of set, as "test.csv" and "TestImages" are.
[[nodiscard]] bool name_the_same_set(const std::string& first, const std::string& second);

/// Where an `image_folder` holds sets, each source gets the folder of its own. Those beside the
/// training folder serve as the sets that `data` does not give. Folders whose names do not say that
/// they are sets stay classes if they `could_be_classes`.
[[nodiscard]] FolderSets with_folder_sets(DataConfig data, const CouldBeClasses& could_be_classes);

}  // namespace lamina
