#pragma once

// Configs from parsed JSON, for front ends that change the JSON first.

#include <filesystem>

#include <lamina/config.hpp>
#include "core/fields.hpp"
#include "core/half.hpp"

namespace lamina {

/// The newest `format_version` of a config. One without the key has version 1.
constexpr Index config_version = 1;

void fields(Object& object, NetworkConfig& config);
void fields(Object& object, TrainingConfig& training);
void fields(Object& object, RuntimeConfig& runtime);

/// Whether the config has no `network.input`, so that its training data must say.
[[nodiscard]] inline bool leaves_input_out(const NetworkConfig& network) {
  return network.input.rank() == 0;
}

/// A `network` that is a built-in name or a model's path becomes that network's JSON. A model also
/// becomes `training.start_from`.
[[nodiscard]] Json with_network_written_out(Json config, const std::filesystem::path& folder);
/// If the JSON that `config` was read from names a built-in network, and a model's folder too.
void warn_of_hidden_model(const Json& json, const std::filesystem::path& folder, Config& config);
/// Relative paths in it are taken from `folder`.
[[nodiscard]] Config parse_config(const Json& json, const std::filesystem::path& folder);
/// A config that has only a `runtime` section, or nothing.
[[nodiscard]] RuntimeConfig parse_runtime_only(const Json& json);

std::span<const std::string_view> names_of(BestBy measure);
std::span<const std::string_view> names_of(Helpers helpers);
std::span<const std::string_view> names_of(WorkspaceMode mode);

template <class T>
void write_fields(T value, Json& json) {
  transfer(Field::writer(json), value);
}

template <class T>
[[nodiscard]] T read_fields(const Json& json, std::string path) {
  T value{};
  transfer(Field::reader(json, std::move(path)), value);
  return value;
}

}  // namespace lamina
