#include "cli/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <lamina/error.hpp>
#include <lamina/input_shape.hpp>
#include "cli/console.hpp"

namespace lamina::cli {

std::string shell_word(std::string_view word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) {
    return std::string(word);
  }
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

std::string with_config_named(std::string_view warning, const std::string& path,
                              const CommonOptions& options) {
  constexpr std::string_view placeholder = "lamina validate CONFIG";
  std::string text(warning);
  const std::size_t start = text.rfind(placeholder);
  if (start == std::string::npos) return text;
  std::string command = "lamina validate " + shell_word(path);
  for (const std::string& setting : options.settings) command += " --set " + shell_word(setting);
  return text.replace(start, placeholder.size(), command);
}

void log_warnings_of(const MultiLayerNetwork& network, const std::string& path,
                     const CommonOptions& options) {
  for (const std::string& warning : network.warnings()) {
    log_warning(with_config_named(warning, path, options));
  }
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
  Config config = Config::load(path, overrides_of(options));
  commands::report_config(console(), config, path);
  return config;
}

Config load_network_config(const std::string& path, const CommonOptions& options) {
  Config config = load_config(path, options);
  commands::report_network(console(), config.network, path);
  return config;
}

Config load_config_or_model(const std::string& path, const CommonOptions& options) {
  return is_safetensors_file(path) ? Config::of_model(path, overrides_of(options))
                                   : with_input_from_data(load_network_config(path, options));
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
          "\"{}\" is not a size; write one example's shape as C,H,W, as C,T or as F, such as 3,8,8",
          word));
    }
    start = text.find_first_not_of(separators, start + word.size());
  }
  return Shape(sizes);
}

}  // namespace lamina::cli
