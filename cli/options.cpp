#include "cli/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <nlohmann/json.hpp>

#include "cli/console.hpp"
#include "core/safetensors.hpp"
#include "core/text.hpp"
#include "data/data_fields.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::cli {
namespace {

/// The member or element of `parent` that one part of a path names. A member is made if need be.
Json& child_of(Json& parent, std::string_view part) {
  if (!parent.is_array()) {
    if (!parent.is_object()) parent = Json::object();
    return parent[std::string(part)];
  }
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
  if (error != std::errc{} || end != part.data() + part.size() || index >= parent.size()) {
    throw InputError(
        fmt::format("\"{}\" is no index into a list of {}; count from 0", part, parent.size()));
  }
  return parent[index];
}

/// `--set runtime.helpers.conv2d=cpu` refines the single choice that a config or a flag has made,
/// which must go on holding for the rest.
void spell_out(Json& node, std::string_view path_so_far) {
  if (!node.is_string()) return;
  if (path_so_far == "runtime.helpers") node = Json{{"default", node}};
  if (path_so_far == "runtime.workspace") node = Json{{"training", node}, {"inference", node}};
}

/// The path is `a.b.0.c` or `a.b[0].c`. The value is JSON, or else taken as text.
void apply_setting(Json& config, std::string_view setting) {
  const std::size_t equals = setting.find('=');
  if (equals == std::string_view::npos || equals == 0) {
    throw InputError("write it as path.to.key=value");
  }
  constexpr std::string_view separators = ".[]";
  const std::string_view path = setting.substr(0, equals);
  if (std::ranges::count_if(path, [&](char c) { return c == '.' || c == '['; }) > 16) {
    throw InputError("no config has a path that long");
  }
  Json* node = &config;
  for (std::size_t start = 0; start < path.size();) {
    const std::size_t end = std::min(path.find_first_of(separators, start), path.size());
    spell_out(*node, path.substr(0, start == 0 ? 0 : start - 1));
    node = &child_of(*node, path.substr(start, end - start));
    start = path.find_first_not_of(separators, end);
  }
  const std::string_view value = setting.substr(equals + 1);
  *node = Json::accept(value) ? parse_json(value) : Json(value);
}

Json overridden(Json config, const CommonOptions& options) {
  if (!config.is_object()) return config;  // reading it gives the error
  std::vector<std::string> settings;
  if (!options.helpers.empty()) settings.push_back("runtime.helpers=" + options.helpers);
  if (!options.workspace.empty()) settings.push_back("runtime.workspace=" + options.workspace);
  if (options.threads != 0) settings.push_back(fmt::format("runtime.threads={}", options.threads));
  settings.insert(settings.end(), options.settings.begin(), options.settings.end());
  for (const std::string& setting : settings) {
    naming("--set " + setting, [&] { apply_setting(config, setting); });
  }
  return config;
}

Config parse_with(const Json& json, const std::filesystem::path& path,
                  const CommonOptions& options) {
  // First, so that --set reaches into a model's network.
  const Json changed = overridden(
      naming(path.string(), [&] { return with_network_written_out(json, path.parent_path()); }),
      options);
  return naming(path.string() + (options.settings.empty() ? "" : " (with --set)"),
                [&] { return parse_config(changed, path.parent_path()); });
}

void log_names(std::string_view what, const std::vector<std::string>& names) {
  if (!names.empty()) log_warning(fmt::format("{}: {}", what, fmt::join(names, ", ")));
}

void log_report(const WeightReport& report, const std::string& path) {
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

}  // namespace

Config load_config(const std::string& path, const CommonOptions& options) {
  if (looks_like_safetensors(path)) {
    throw InputError(path + ": this is a safetensors file; give a JSON config here");
  }
  return parse_with(read_json(path), path, options);
}

Config load_config_or_model(const std::string& path, const CommonOptions& options) {
  if (!looks_like_safetensors(path)) return load_config(path, options);
  const Model model = read_model_without_tensors(path);
  return parse_with({{"network", parse_json(model.network.to_json())}}, path, options);
}

RuntimeConfig runtime_of(const CommonOptions& options) {
  const Json json = overridden(Json::object(), options);
  return naming("--set", [&] { return parse_runtime_only(json); });
}

Config data_and_runtime_of(const CommonOptions& options) {
  Json json = overridden({{"data", Json::object()}}, options);
  return naming("--set", [&] {
    Config config{.data = read_fields<DataConfig>(json["data"], "data")};
    json.erase("data");
    config.runtime = parse_runtime_only(json);
    return config;
  });
}

Json with_settings(Json config, const CommonOptions& options) {
  return overridden(std::move(config), options);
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
    log_report(network.load_weights(path), path);
    return;
  }
  log_report(load_start(network, training),
             (training.weights.empty() ? training.start_from : training.weights).string());
}

}  // namespace lamina::cli
