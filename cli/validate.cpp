#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "commands/validate.hpp"

namespace lamina::cli {
namespace {

std::string flag_value(Helpers helpers) {
  return std::string(helpers_names[static_cast<std::size_t>(helpers)]);
}

std::string flag_value(WorkspaceMode mode) {
  return std::string(workspace_names[static_cast<std::size_t>(mode)]);
}

std::string command_for(const CaseResult& result, const ValidateOptions& options,
                        const std::string& threads) {
  std::vector<std::string> words{options.program, "validate", options.config};
  if (!options.weights.empty()) words.insert(words.end(), {"--weights", options.weights});
  if (options.data) words.emplace_back("--data");
  for (const std::string& setting : options.settings) words.insert(words.end(), {"--set", setting});
  words.insert(words.end(), {"--helpers", flag_value(result.helpers), "--workspace",
                             flag_value(result.workspace), "--threads", threads, "--layers"});
  words.insert(words.end(), result.layer_types.begin(), result.layer_types.end());
  std::ranges::transform(words, words.begin(), shell_word);
  return fmt::to_string(fmt::join(words, " "));
}

ValidationReport run_cases(const Config& config, const ValidateOptions& options) {
  StatusLine line;
  const bool takes_model = options.weights.empty() && is_safetensors_file(options.config);
  commands::ValidationRequest request{.name = options.config,
                                      .weights = takes_model ? options.config : options.weights,
                                      .layers = options.layers,
                                      .data = options.data,
                                      .on_progress = [&](const commands::Status& status) {
                                        if (line.is_due()) line.show(status);
                                      }};
  for (const WorkspaceMode mode : {WorkspaceMode::enabled, WorkspaceMode::none}) {
    if (flag_value(mode) == options.workspace) request.workspace = mode;
  }
  return commands::validate(console(), config, request);
}

}  // namespace

int validate(const ValidateOptions& options) {
  ValidationReport report = run_cases(load_config_or_model(options.config, options), options);
  for (CaseResult& result : report.cases) {
    if (result.failure) {
      result.failure->reproduce = command_for(result, options, report.environment["threads"]);
    }
  }
  print_line(options.json ? report.to_json() : report.to_text());
  return report.passed() ? exit_success : exit_failed;
}

}  // namespace lamina::cli
