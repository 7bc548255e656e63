#include "cli/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <span>

#include <lamina/error.hpp>
#include <lamina/input_shape.hpp>
#include <lamina/layers/output.hpp>
#include "cli/console.hpp"

namespace lamina::cli {
namespace {

std::string count_of(const std::vector<std::string>& tensors) {
  return fmt::format("{} tensor{}", tensors.size(), tensors.size() == 1 ? "" : "s");
}

/// As in "a.weight, a.bias, b.weight, b.bias and 9 more".
std::string first_of(const std::vector<std::string>& names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 4);
  return fmt::format("{}{}", fmt::join(std::span(names).first(shown), ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

/// Whether they all belong to one layer.
bool are_one_layer(const std::vector<std::string>& names) {
  const auto layer_of = [](std::string_view name) { return name.substr(0, name.rfind('.')); };
  return std::ranges::all_of(
      names, [&](std::string_view name) { return layer_of(name) == layer_of(names.front()); });
}

void warn_of_implied_softmax(const NetworkConfig& network, const std::string& path) {
  const Output* output =
      network.layers.empty() ? nullptr : network.layers.back().config.get_if<Output>();
  if (output == nullptr || output->loss != Loss::mse || output->activation != Activation::softmax ||
      output->softmax_is_explicit) {
    return;
  }
  log_warning(fmt::format(
      R"({}: network.layers[{}] has the loss mse and no "activation", so it keeps a softmax, )"
      R"(whose outputs add up to 1; set it to "identity" to predict numbers, or to "softmax")",
      path, network.layers.size() - 1));
}

}  // namespace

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

void log_weights(const WeightReport& report, const std::string& path) {
  const auto& [loaded, fresh, skipped, head] = report;
  if (loaded.empty()) return;
  log_info(fresh.empty() ? fmt::format("took all {} from {}", count_of(loaded), path)
                         : fmt::format("took {} from {}, {} to {}", count_of(loaded), path,
                                       loaded.front(), loaded.back()));
  // A new head in the place of the old one is what fine-tuning asks for, so it is no warning.
  const auto is_part_of_head = [last = fresh.empty() ? "" : fresh.back()](const std::string& name) {
    return name.starts_with(last.substr(0, last.rfind('.')) + "_");  // as "head_norm" is of "head"
  };
  std::vector<std::string> others = fresh;
  std::erase_if(others, is_part_of_head);
  if (!head.empty() && are_one_layer(others) && are_one_layer(skipped)) {
    log_info(fmt::format("a new head, as {}; left fresh: {}{}{}", head, first_of(fresh),
                         skipped.empty() ? "" : "; skipped: ", first_of(skipped)));
    return;
  }
  if (!fresh.empty()) {
    log_warning(fmt::format("{} not taken from the file, so left fresh: {}", count_of(fresh),
                            first_of(fresh)));
  }
  if (!skipped.empty()) {
    log_warning(fmt::format("{} with no place in the network, so skipped: {}", count_of(skipped),
                            first_of(skipped)));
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
  for (const std::string& warning : config.warnings)
    log_warning(fmt::format("{}: {}", path, warning));
  return config;
}

Config load_network_config(const std::string& path, const CommonOptions& options) {
  Config config = load_config(path, options);
  warn_of_implied_softmax(config.network, path);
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
