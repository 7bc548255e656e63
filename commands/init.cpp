#include "commands/init.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "commands/conversion.hpp"

namespace lamina::commands {
namespace {

namespace fs = std::filesystem;

/// The ONNX file that a path stands for, or an empty path.
fs::path onnx_file_at(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path.extension() == ".onnx" ? path : fs::path();
  const fs::path inside = path / "model.onnx";
  return fs::exists(inside, ignored) && !is_safetensors_file(path) ? inside : fs::path();
}

std::size_t hash_of_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string part(std::size_t{1} << 16, '\0');
  std::size_t hash = 0;
  while (file.read(part.data(), std::ssize(part)).gcount() > 0) {
    hash =
        31 * hash + std::hash<std::string_view>{}(std::string_view(part).substr(0, file.gcount()));
  }
  return hash;
}

/// The model that an ONNX file becomes, beside the config. Its name follows from its content, so it
/// replaces none that an earlier config needs. Unless it is kept, all that it made is removed.
class ConvertedModel {
 public:
  ConvertedModel() = default;
  ConvertedModel(const ConvertedModel&) = delete;
  ConvertedModel& operator=(const ConvertedModel&) = delete;
  ~ConvertedModel() {
    std::error_code ignored;
    for (const fs::path& path : made_) fs::remove(path, ignored);
  }

  fs::path convert(Frontend& frontend, const fs::path& onnx, const fs::path& config) {
    const auto named = [&](const std::string& ending) {
      return fs::path(config).replace_extension(ending);
    };
    std::error_code reported_by_writing;
    for (fs::path folder = config.parent_path();
         folder.has_relative_path() && !fs::exists(fs::symlink_status(folder, reported_by_writing));
         folder = folder.parent_path()) {
      made_.push_back(folder);
    }
    fs::create_directories(config.parent_path(), reported_by_writing);
    const fs::path draft = named(fmt::format(".pretrained-{:08x}.tmp", std::random_device()()));
    made_.insert(made_.begin(), draft);
    convert_for_fine_tuning(frontend, onnx.string(), draft.string());
    fs::path model = named(fmt::format(".pretrained-{:016x}.safetensors", hash_of_file(draft)));
    if (!fs::exists(model)) made_.insert(made_.begin(), model);
    fs::rename(draft, model);
    return model;
  }

  void keep() { made_.clear(); }

 private:
  /// A folder comes after what it holds.
  std::vector<fs::path> made_;
};

}  // namespace

Proposal init(Frontend& frontend, const std::string& data, ProposeOptions options) {
  options.on_warning = [&](std::string_view warning) { frontend.warning(warning); };
  const fs::path onnx = onnx_file_at(options.pretrained);
  if (onnx.empty()) return propose(data, options);
  if (options.out.empty()) {
    throw InputError(fmt::format("{}: it becomes a model beside the config; name that with {}",
                                 onnx.string(), frontend.option("out")));
  }
  if (std::error_code ignored; fs::equivalent(onnx, options.out, ignored)) {
    throw InputError(options.out.string() +
                     ": the config would replace the model; give it another name");
  }
  ConvertedModel converted;
  const fs::path model = converted.convert(frontend, onnx, options.out);
  options.pretrained = model;
  try {
    Proposal proposal = propose(data, options);
    converted.keep();
    frontend.notice(
        fmt::format("converted {} to {}, which the config needs", onnx.string(), model.string()));
    return proposal;
  } catch (const InputError& error) {
    const std::string message = error.what();
    if (!message.starts_with(model.string())) throw;
    throw InputError(onnx.string() + message.substr(model.string().size()));  // the model is gone
  }
}

}  // namespace lamina::commands
