#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace lamina {

/// Finds the images of a folder by their names as a table writes them: with or without extensions
/// and folders, in any letter case, and with the slashes of any system.
class FileIndex {
 public:
  /// A path that leads nowhere from the `folder` may still do so from `beside`.
  FileIndex(const std::filesystem::path& folder, std::filesystem::path beside);
  /// Of just those `paths` in the folder.
  FileIndex(std::filesystem::path folder, std::filesystem::path beside,
            std::vector<std::string> paths);

  struct Match {
    /// Empty if there is no such file.
    std::string path{};
    /// Another file that the name fits as well.
    std::string rival{};
    /// Whether it is found only once the first folders of the name, which lead nowhere, are left
    /// out.
    bool is_shortened = false;
  };
  [[nodiscard]] Match find(std::string_view name) const;
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  using Files = std::unordered_map<std::string, std::pair<std::size_t, std::size_t>>;

  [[nodiscard]] Match find_in(const Files& files, const std::string& key) const;

  std::filesystem::path folder_;
  std::filesystem::path beside_;
  std::vector<std::string> paths_;
  /// The first and the last file that have a key: as their whole path, or as its end.
  Files by_path_;
  Files by_ending_;
};

}  // namespace lamina
