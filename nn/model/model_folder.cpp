#include "nn/model/model_folder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include <lamina/error.hpp>

namespace lamina {
namespace {

namespace fs = std::filesystem;

/// Hugging Face's cache keeps a folder for each version of a model, and names the current one.
fs::path current_snapshot(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_regular_file(folder / "refs" / "main", ignored)) return folder;
  std::string version(64, '\0');
  std::ifstream(folder / "refs" / "main").getline(version.data(), std::ssize(version));
  const fs::path snapshot = folder / "snapshots" / version.c_str();
  return fs::is_directory(snapshot, ignored) ? snapshot : folder;
}

/// In the order of their names.
std::vector<fs::path> files_ending(const fs::path& folder,
                                   std::initializer_list<std::string_view> endings) {
  std::vector<fs::path> files;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::string name = entry->path().filename().string();
    const auto is_ending = [&](std::string_view ending) { return name.ends_with(ending); };
    if (name[0] != '.' && std::ranges::any_of(endings, is_ending)) files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

fs::path weights_file(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  const fs::path folder = current_snapshot(path);
  const auto refusal = [&](const std::string& reason) {
    return InputError(fmt::format("{}: {}", path.string(), reason));
  };
  const std::vector<fs::path> files = files_ending(folder, {".safetensors"});
  if (std::ranges::count(files, folder / "model.safetensors") > 0) {
    return folder / "model.safetensors";
  }
  if (fs::exists(folder / "model.safetensors.index.json", ignored)) {
    throw refusal(
        "its weights are cut into several files; save the model again as one, with "
        "save_pretrained(FOLDER, max_shard_size=\"100GB\")");
  }
  if (files.size() == 1) return files.front();
  if (!files.empty()) {
    throw refusal(fmt::format("the folder has {} safetensors files; give one of them, such as {}",
                              files.size(), files.front().string()));
  }
  if (const auto others = files_ending(folder, {".onnx"}); !others.empty()) {
    throw refusal(
        fmt::format("the folder has no model.safetensors; give {} to lamina convert, or "
                    "to --pretrained",
                    others.front().string()));
  }
  // Reading a pickle fails with the way to get safetensors.
  if (const auto pickles = files_ending(folder, {"model.bin", ".pth", ".pt"}); !pickles.empty()) {
    return pickles.front();
  }
  throw refusal("it is a folder with no model.safetensors; give a model's file or folder");
}

bool is_model_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) &&
         !files_ending(current_snapshot(path), {".safetensors", "model.bin", ".pth", ".pt"})
              .empty();
}

}  // namespace lamina
