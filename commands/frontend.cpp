#include "commands/frontend.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include <lamina/layers/output.hpp>

namespace lamina::commands {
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

std::string prefix_for(const std::string& file) { return file.empty() ? "" : file + ": "; }

}  // namespace

void report_config(Frontend& frontend, const Config& config, const std::string& name) {
  for (const std::string& warning : config.warnings) frontend.warning(prefix_for(name) + warning);
}

void report_network(Frontend& frontend, const NetworkConfig& network, const std::string& name) {
  const Output* output =
      network.layers.empty() ? nullptr : network.layers.back().config.get_if<Output>();
  if (output == nullptr || output->loss != Loss::mse || output->activation != Activation::softmax ||
      output->softmax_is_explicit) {
    return;
  }
  frontend.warning(fmt::format(
      R"({}network.layers[{}] has the loss mse and no "activation", so it keeps a softmax, )"
      R"(whose outputs add up to 1; set it to "identity" to predict numbers, or to "softmax")",
      prefix_for(name), network.layers.size() - 1));
}

void report_weights(Frontend& frontend, const WeightReport& report, const std::string& path) {
  const auto& [loaded, fresh, skipped, head] = report;
  if (loaded.empty()) return;
  frontend.notice(fresh.empty() ? fmt::format("took all {} from {}", count_of(loaded), path)
                                : fmt::format("took {} from {}, {} to {}", count_of(loaded), path,
                                              loaded.front(), loaded.back()));
  // A new head in the place of the old one is what fine-tuning asks for, so it is no warning.
  const auto is_part_of_head = [last = fresh.empty() ? "" : fresh.back()](const std::string& name) {
    return name.starts_with(last.substr(0, last.rfind('.')) + "_");  // as "head_norm" is of "head"
  };
  std::vector<std::string> others = fresh;
  std::erase_if(others, is_part_of_head);
  if (!head.empty() && are_one_layer(others) && are_one_layer(skipped)) {
    frontend.notice(fmt::format("a new head, as {}; left fresh: {}{}{}", head, first_of(fresh),
                                skipped.empty() ? "" : "; skipped: ", first_of(skipped)));
    return;
  }
  if (!fresh.empty()) {
    frontend.warning(fmt::format("{} not taken from the file, so left fresh: {}", count_of(fresh),
                                 first_of(fresh)));
  }
  if (!skipped.empty()) {
    frontend.warning(fmt::format("{} with no place in the network, so skipped: {}",
                                 count_of(skipped), first_of(skipped)));
  }
}

void load_weights(Frontend& frontend, MultiLayerNetwork& network, const TrainingConfig& training,
                  const std::string& path) {
  if (!path.empty()) return report_weights(frontend, network.load_weights(path), path);
  report_weights(frontend, load_start(network, training),
                 (training.weights.empty() ? training.start_from : training.weights).string());
}

}  // namespace lamina::commands
