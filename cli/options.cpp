#include "cli/options.hpp"

#include <fmt/format.h>

#include <charconv>

#include <lamina/error.hpp>
#include "cli/console.hpp"

namespace lamina::cli {
namespace {

void log_names(std::string_view what, const std::vector<std::string>& names) {
  if (!names.empty()) log_warning(fmt::format("{}: {}", what, fmt::join(names, ", ")));
}

}  // namespace

void log_weights(const WeightReport& report, const std::string& path) {
  if (report.loaded.empty()) return;
  if (report.unchanged.empty()) {
    log_info(fmt::format("took all {} tensors from {}", report.loaded.size(), path));
  } else {
    log_info(fmt::format("took from {}: {}", path, fmt::join(report.loaded, ", ")));
  }
  if (!report.head.empty()) log_warning(report.head + ", so the output layer starts afresh");
  log_names(fmt::format("not taken from {}, so left fresh", path), report.unchanged);
  log_names(fmt::format("in {} but with no place in the network, so skipped", path),
            report.skipped);
}

Overrides overrides_of(const CommonOptions& options) {
  Overrides overrides;
  if (!options.helpers.empty()) overrides.push_back("runtime.helpers=" + options.helpers);
  if (!options.workspace.empty()) overrides.push_back("runtime.workspace=" + options.workspace);
  if (options.threads != 0) overrides.push_back(fmt::format("runtime.threads={}", options.threads));
  overrides.insert(overrides.end(), options.settings.begin(), options.settings.end());
  return overrides;
}

Config load_config(const std::string& path, const CommonOptions& options) {
  return Config::load(path, overrides_of(options));
}

Config load_config_or_model(const std::string& path, const CommonOptions& options) {
  return is_safetensors_file(path) ? Config::of_model(path, overrides_of(options))
                                   : load_config(path, options);
}

RuntimeConfig runtime_of(const CommonOptions& options) {
  return runtime_from(overrides_of(options));
}

Config data_and_runtime_of(const CommonOptions& options) {
  return data_and_runtime_from(overrides_of(options));
}

Shape parse_shape(std::string_view text) {
  constexpr std::string_view separators = "[]() ,xX";
  std::vector<Index> sizes;
  for (std::size_t start = text.find_first_not_of(separators); start < text.size();) {
    const std::string_view word = text.substr(start, text.find_first_of(separators, start) - start);
    const char* const end = word.data() + word.size();
    const auto result = std::from_chars(word.data(), end, sizes.emplace_back());
    if (result.ec != std::errc{} || result.ptr != end) {
      throw InputError(fmt::format(
          "\"{}\" is not a size; write one example's shape as C,H,W or F, such as 3,8,8", word));
    }
    start = text.find_first_not_of(separators, start + word.size());
  }
  return Shape(sizes);
}

void load_weights(MultiLayerNetwork& network, const TrainingConfig& training,
                  const std::string& path) {
  if (!path.empty()) {
    log_weights(network.load_weights(path), path);
    return;
  }
  log_weights(load_start(network, training),
              (training.weights.empty() ? training.start_from : training.weights).string());
}

}  // namespace lamina::cli
