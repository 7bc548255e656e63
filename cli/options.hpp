#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <lamina/config.hpp>
#include <lamina/error.hpp>
#include <lamina/network.hpp>

namespace lamina::cli {

// The values of --helpers and --workspace, in the order of the enumerators.
inline constexpr std::string_view helpers_names[] = {"auto", "reference", "cpu", "cudnn"};
inline constexpr std::string_view workspace_names[] = {"enabled", "none"};

/// The options that every command takes. All but `json` override the config.
struct CommonOptions {
  std::string helpers{};
  std::string workspace{};
  Index threads = 0;
  std::vector<std::string> settings{};  ///< each is "path.to.key=value"
  bool json = false;
};

[[nodiscard]] Overrides overrides_of(const CommonOptions& options);
[[nodiscard]] Config load_config(const std::string& path, const CommonOptions& options);
/// For a command that runs the config's network. It warns of a default that is seldom meant.
[[nodiscard]] Config load_network_config(const std::string& path, const CommonOptions& options);
/// The same, with `network.input` filled in. A model file stands for a config of its network alone.
[[nodiscard]] Config load_config_or_model(const std::string& path, const CommonOptions& options);
/// For a command that has no config.
[[nodiscard]] RuntimeConfig runtime_of(const CommonOptions& options);
/// Likewise, for one that reads images or tables.
[[nodiscard]] Config data_and_runtime_of(const CommonOptions& options);

/// Runs `action`. If it throws InputError, the message gains the argument that is at fault.
template <class Action>
decltype(auto) blaming(std::string_view argument, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(std::string(argument) + ": " + error.what());
  }
}

/// Reads "3,8,8", "[3, 8, 8]", "(3, 8, 8)" or "3x8x8". Callers check the rank and the sizes.
[[nodiscard]] Shape parse_shape(std::string_view text);

/// One word for a POSIX shell, whatever it holds.
[[nodiscard]] std::string shell_word(std::string_view word);

/// The library's warning of a faulty GPU gives a command, but does not know the config's file.
[[nodiscard]] std::string with_config_named(std::string_view warning, const std::string& path,
                                            const CommonOptions& options);
/// `path` is the network's config or model.
void log_warnings_of(const MultiLayerNetwork& network, const std::string& path,
                     const CommonOptions& options);

}  // namespace lamina::cli
