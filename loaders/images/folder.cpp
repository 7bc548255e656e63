#include "loaders/images/folder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <set>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/names.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, lower_case(name)) > 0;
}

bool is_hidden(const std::string& name) {
  return name.starts_with('.') ||
         is_one_of(name,
                   {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__",
                    "@eadir", "$recycle.bin", "lost+found", "system volume information"});
}

/// The names in one folder, sorted.
struct Entries {
  std::vector<std::string> folders;
  std::vector<std::string> files;
};

Entries entries_of(const fs::path& folder, bool lists_files = true) {
  Entries entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code broken_link;  // it counts as a file, which then cannot be read
    const bool is_folder = entry->is_directory(broken_link);
    if (!is_folder && !lists_files) continue;
    std::string name = entry->path().filename().string();
    if (is_hidden(name)) continue;
    if (is_folder) {
      entries.folders.push_back(std::move(name));
    } else if (entry->is_regular_file(broken_link) || !entry->exists(broken_link)) {
      entries.files.push_back(std::move(name));
    }
  }
  if (error) {
    throw InputError(fmt::format("{}: cannot list this folder: {}; check the path", folder.string(),
                                 error.message()));
  }
  std::ranges::sort(entries.folders);
  std::ranges::sort(entries.files);
  return entries;
}

/// Follows links, but enters no folder twice.
class ImageSearch {
 public:
  ImageSearch(std::vector<std::string>& images, std::vector<std::string>& other_files)
      : images_(images), other_files_(other_files) {}

  bool enter(const fs::path& folder) {
    std::error_code reported_by_listing;
    return entered_.insert(fs::canonical(folder, reported_by_listing).string()).second;
  }

  void search(const fs::path& folder) {
    if (!enter(folder)) return;
    const Entries entries = entries_of(folder);
    for (const std::string& name : entries.files) {
      const fs::path file = folder / name;
      const bool is_wanted = !name.ends_with(overlay_ending) && is_meant_as_image(file);
      (is_wanted ? images_ : other_files_).push_back(file.string());
    }
    for (const std::string& name : entries.folders) search(folder / name);
  }

 private:
  std::vector<std::string>& images_;
  std::vector<std::string>& other_files_;
  std::set<std::string> entered_;
};

void warn_of_others(const fs::path& folder, const std::vector<std::string>& files,
                    std::vector<std::string>& warnings) {
  std::vector<std::string> overlays;
  std::vector<std::string> others;
  for (const std::string& file : files) {
    (file.ends_with(overlay_ending) ? overlays : others).push_back(file);
  }
  warn_of_left_out(folder, "in no image format that Lamina reads", others, warnings);
  warn_of_left_out(folder, "named as a Grad-CAM overlay", overlays, warnings);
}

}  // namespace

bool is_meant_as_image(const fs::path& file) {
  const std::string extension = file.extension().string();
  if (is_one_of(extension, {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif",
                            ".tiff", ".heic", ".heif", ".hif", ".avif", ".jxl"})) {
    return true;
  }
  // A camera's raw file starts as a TIFF does, and usually lies beside a JPEG of the same picture.
  if (is_one_of(extension, {".3fr", ".arw", ".cr2", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef",
                            ".mos", ".nef", ".nrw", ".pef", ".sr2", ".srf", ".srw"})) {
    return false;
  }
  try {
    return is_image(InputFile(file).read_up_to(image_signature_bytes));
  } catch (const InputError&) {
    return false;
  }
}

std::vector<std::string> find_images(const fs::path& folder, std::vector<std::string>* warnings) {
  std::vector<std::string> files;
  std::vector<std::string> other_files;
  ImageSearch(files, other_files).search(folder);
  std::ranges::sort(files);
  if (warnings != nullptr) warn_of_others(folder, other_files, *warnings);
  return files;
}

std::vector<std::string> images_directly_in(const fs::path& folder) {
  std::vector<std::string> files;
  for (const std::string& name : entries_of(folder).files) {
    if (is_meant_as_image(folder / name)) files.push_back((folder / name).string());
  }
  return files;
}

std::vector<std::string> folders_in(const fs::path& folder) {
  return entries_of(folder, /*lists_files=*/false).folders;
}

std::optional<std::string> start_of_paths_in(const fs::path& inner, const fs::path& outer) {
  std::error_code ignored;
  const fs::path inside = fs::relative(inner, outer, ignored);
  if (inside.empty() || inside == "." || *inside.begin() == "..") return std::nullopt;
  return (outer / inside / "").string();
}

void warn_of_left_out(const fs::path& folder, std::string_view what,
                      const std::vector<std::string>& files, std::vector<std::string>& warnings) {
  if (files.empty()) return;
  warnings.push_back(fmt::format("{}: {} {} {}, and left out; the first is {}", folder.string(),
                                 files.size(), files.size() == 1 ? "file is" : "files are", what,
                                 files.front()));
}

ImageFolder list_image_folder(const fs::path& folder) {
  ImageFolder listing;
  std::vector<std::string> other_files;
  for (const std::string& name : folders_in(folder)) {
    ImageSearch search(listing.files, other_files);
    search.enter(folder);
    search.search(folder / name);
    if (listing.files.size() == listing.labels.size()) {
      listing.warnings.push_back((folder / name).string() + ": holds no images, so it is left out");
      continue;
    }
    listing.labels.resize(listing.files.size(), std::ssize(listing.classes));
    // As a model file will spell it, which matters if the name is not UTF-8.
    listing.classes.push_back(parse_json(dump_json(name)).get<std::string>());
  }
  if (listing.files.empty()) {
    throw InputError(
        folder.string() +
        ": no folder in it holds images; put the images of each class in a folder of its own");
  }
  warn_of_others(folder, other_files, listing.warnings);
  warn_of_left_out(folder, "in no class's folder", images_directly_in(folder), listing.warnings);
  return listing;
}

}  // namespace lamina
