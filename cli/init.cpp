#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <random>

#include <nlohmann/json.hpp>

#include <lamina/propose.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/optional_parts.hpp"

namespace lamina::cli {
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

  /// Empty if the file is refused, which has then been logged.
  std::optional<fs::path> convert(const fs::path& onnx, const fs::path& config) {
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
    if (!convert_for_fine_tuning(onnx.string(), draft.string())) return std::nullopt;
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

/// Empty if an ONNX file is refused.
std::optional<Proposal> propose_after_converting(const std::string& data, ProposeOptions settings) {
  const fs::path onnx = onnx_file_at(settings.pretrained);
  if (onnx.empty()) return propose(data, settings);
  if (std::error_code ignored; fs::equivalent(onnx, settings.out, ignored)) {
    throw InputError(settings.out.string() +
                     ": the config would replace the model; give it another name");
  }
  ConvertedModel converted;
  const std::optional<fs::path> model = converted.convert(onnx, settings.out);
  if (!model) return std::nullopt;
  settings.pretrained = *model;
  try {
    Proposal proposal = propose(data, settings);
    converted.keep();
    log_info(
        fmt::format("converted {} to {}, which the config needs", onnx.string(), model->string()));
    return proposal;
  } catch (const InputError& error) {
    const std::string message = error.what();
    if (!message.starts_with(model->string())) throw;
    throw InputError(onnx.string() + message.substr(model->string().size()));  // the model is gone
  }
}

}  // namespace

int init(const InitOptions& options) {
  if (options.out.empty()) throw InputError("--out is empty; name the config to write");
  // --label takes all the words after it, and so also DATA, if that comes last.
  std::vector<std::string> labels = options.labels;
  std::string data = options.data;
  if (data.empty() && labels.size() > 1) {
    data = labels.back();
    labels.pop_back();
  }
  if (data.empty()) throw InputError("DATA is required; give a folder of images, a CSV or a text");
  if (labels.empty()) labels.emplace_back();
  ProposeOptions settings{.out = options.out,
                          .label = labels.front(),
                          .pretrained = options.pretrained,
                          .overrides = overrides_of(options),
                          .on_warning = log_warning,
                          .text = options.text,
                          .sequence = options.sequence,
                          .forecast = options.forecast,
                          .unfreeze = options.unfreeze,
                          .masks = options.masks,
                          .targets = options.targets,
                          .unlabelled = options.unlabelled,
                          .tiles = options.tiles,
                          .images = options.images,
                          .more_labels = {labels.begin() + 1, labels.end()},
                          .group = options.group,
                          .time = options.time};
  if (!options.task.empty()) settings.is_regression = options.task == "regression";
  if (options.threads > 0) settings.threads = options.threads;
  const std::optional<Proposal> result = propose_after_converting(data, settings);
  if (!result) return exit_bad_input;
  const Proposal& proposal = *result;
  if (options.json) {
    Json findings = Json::parse(proposal.findings_json);
    findings["config"] = options.out;
    if (!proposal.backup.empty()) findings["backup"] = proposal.backup.string();
    print_json(findings);
    return exit_success;
  }
  print_line(with_flags(proposal.findings_text));
  if (!proposal.backup.empty()) {
    print_line(fmt::format("kept the earlier {} as {}", terminal_safe(options.out),
                           terminal_safe(proposal.backup.string())));
  }
  print_line(fmt::format("wrote {}, for lamina train", terminal_safe(options.out)));
  return exit_success;
}

}  // namespace lamina::cli
