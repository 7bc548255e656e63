#include "loaders/images/file_index.hpp"

#include <algorithm>

#include "loaders/images/folder.hpp"
#include "loaders/names.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

/// A spreadsheet takes a name such as 007 for a number, and writes it as 7.
std::string file_key(const std::string& path) {
  std::string key = caseless(path);
  const std::size_t start = key.rfind('/') + 1;
  if (start < key.size() && key.find_first_not_of("0123456789", start) == std::string::npos) {
    key.erase(start, std::min(key.find_first_not_of('0', start), key.size() - 1) - start);
  }
  return key;
}

bool is_a_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

FileIndex::FileIndex(const fs::path& folder, fs::path beside)
    : FileIndex(folder, std::move(beside), find_images(folder)) {}

FileIndex::FileIndex(fs::path folder, fs::path beside, std::vector<std::string> paths)
    : folder_(std::move(folder)), beside_(std::move(beside)), paths_(std::move(paths)) {
  for (std::size_t i = 0; i < paths_.size(); ++i) {
    const auto add = [i](Files& files, const std::string& key) {
      files.try_emplace(key, i, i).first->second.second = i;
    };
    const fs::path inside = fs::path(paths_[i]).lexically_relative(folder_);
    for (const fs::path& form : {inside, fs::path(inside).replace_extension()}) {
      const std::string key = file_key(form.string());
      add(by_path_, key);
      for (auto cut = key.find('/'); cut != std::string::npos; cut = key.find('/', cut + 1)) {
        add(by_ending_, key.substr(cut + 1));
      }
    }
  }
}

FileIndex::Match FileIndex::find_in(const Files& files, const std::string& key) const {
  const auto found = files.find(key);
  if (found == files.end()) return {};
  const auto [first, last] = found->second;
  return {paths_[first], first == last ? "" : paths_[last]};
}

FileIndex::Match FileIndex::find(std::string_view name) const {
  if (name.empty()) return {};
  std::string written(name);
  std::ranges::replace(written, '\\', '/');
  const fs::path path = fs::path(written).lexically_normal();
  if (is_a_file(folder_ / path)) return {(folder_ / path).string()};
  const std::string key = file_key(path.string());
  for (const Files* files : {&by_path_, &by_ending_}) {
    if (Match match = find_in(*files, key); !match.path.empty()) return match;
  }
  if (path.has_parent_path() && is_a_file(beside_ / path)) return {(beside_ / path).string()};
  written = path.string();
  for (auto cut = written.find('/'); cut != std::string::npos; cut = written.find('/', cut + 1)) {
    Match match = find_in(by_path_, file_key(written.substr(cut + 1)));
    if (match.path.empty()) continue;
    const fs::path first = written.substr(0, cut + 1);
    std::error_code ignored;
    if (fs::equivalent(beside_ / first, folder_, ignored)) return match;
    // The name means a file of another folder, which lacks it.
    if (fs::is_directory(beside_ / first, ignored) || fs::is_directory(folder_ / first, ignored))
      break;
    match.is_shortened = true;
    return match;
  }
  return {};
}

}  // namespace lamina
