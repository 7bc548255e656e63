#include "nn/config/overrides.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include <nlohmann/json.hpp>

#include "core/safetensors.hpp"
#include "core/text.hpp"
#include "data/data_fields.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/model_file.hpp"

namespace lamina {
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

/// `runtime.helpers.conv2d=cpu` refines the single choice that a config or an override has made,
/// which must go on holding for the rest.
void spell_out(Json& node, std::string_view path_so_far) {
  if (!node.is_string()) return;
  if (path_so_far == "runtime.helpers") node = Json{{"default", node}};
  if (path_so_far == "runtime.workspace") node = Json{{"training", node}, {"inference", node}};
}

void apply_override(Json& config, std::string_view setting) {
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

/// A choice of threads or helpers comes with many commands, and is seldom why a config is refused.
bool is_beyond_runtime(std::string_view setting) { return !setting.starts_with("runtime."); }

Config parse_overridden(const Json& json, const std::filesystem::path& path,
                        const Overrides& overrides) {
  // The network is written out first, so that an override reaches into a model's network.
  const Json changed = with_overrides(
      naming(path.string(), [&] { return with_network_written_out(json, path.parent_path()); }),
      overrides);
  const bool blames_overrides = std::ranges::any_of(overrides, is_beyond_runtime);
  Config config = naming(path.string() + (blames_overrides ? " (with overrides)" : ""),
                         [&] { return parse_config(changed, path.parent_path()); });
  warn_of_hidden_model(json, path.parent_path(), config);
  return config;
}

}  // namespace

Json with_overrides(Json config, const Overrides& overrides) {
  if (!config.is_object()) return config;  // reading it gives the error
  for (const std::string& setting : overrides) {
    naming("the override " + setting, [&] { apply_override(config, setting); });
  }
  return config;
}

Config config_of_json(const Json& json, const Overrides& overrides) {
  Config config = parse_config(with_overrides(with_network_written_out(json, {}), overrides), {});
  warn_of_hidden_model(json, {}, config);
  return config;
}

Config Config::load(const std::filesystem::path& path, const Overrides& overrides) {
  if (looks_like_safetensors(path)) {
    throw InputError(path.string() + ": this is a safetensors file; give a JSON config here");
  }
  return parse_overridden(read_json(path), path, overrides);
}

Config Config::of_model(const std::filesystem::path& path, const Overrides& overrides) {
  const Model model = read_model_without_tensors(path);
  return parse_overridden({{"network", parse_json(model.network.to_json())}}, path, overrides);
}

RuntimeConfig runtime_from(const Overrides& overrides) {
  const Json json = with_overrides(Json::object(), overrides);
  return naming("overrides", [&] { return parse_runtime_only(json); });
}

Config data_and_runtime_from(const Overrides& overrides) {
  Json json = with_overrides({{"data", Json::object()}}, overrides);
  return naming("overrides", [&] {
    Config config{.data = read_fields<DataConfig>(json["data"], "data")};
    json.erase("data");
    config.runtime = parse_runtime_only(json);
    return config;
  });
}

}  // namespace lamina
