#include <fmt/format.h>

#include <algorithm>

#include <lamina/loaders.hpp>
#include <lamina/validation.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"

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

void use_training_data(TestCase& test, const Config& config, const std::string& path) {
  if (!config.data.train) {
    throw InputError(path +
                     ": data.train: --data needs it; give a config, with a model as --weights");
  }
  MultiLayerNetwork network(config.network, {Helpers::reference});
  test.training = training_batches(network, config);
  auto batch = std::make_shared<DataSet>();
  test.training->next(*batch);
  test.batch = batch;
}

std::vector<TestCase> cases_of(const Config& config, const ValidateOptions& options) {
  TestCase prototype{.helpers = config.runtime.helpers,
                     .layer_types = options.layers,
                     .batch_size = config.training.batch_size};
  if (options.data) use_training_data(prototype, config, options.config);
  std::vector<TestCase> cases = standard_cases(config.network, prototype);
  std::erase_if(cases, [&](const TestCase& test) {
    return !options.workspace.empty() && flag_value(test.workspace) != options.workspace;
  });
  return cases;
}

ValidationReport run_cases(const Config& config, const ValidateOptions& options) {
  const std::vector<TestCase> cases = cases_of(config, options);
  const Precision precision = config.runtime.precision;
  std::string_view type = to_string(config.network.dtype);
  if (precision != Precision::full)
    type = precision == Precision::bfloat16 ? "bfloat16" : "float16";
  log_info(fmt::format("validating {} cases in {}, at a batch of {}", cases.size(), type,
                       config.training.batch_size));
  StatusLine line;
  const ValidationOptions settings{.threads = config.runtime.threads,
                                   .cudnn = config.runtime.cudnn,
                                   .on_progress =
                                       [&](std::string_view work, double done) {
                                         if (line.is_due()) {
                                           line.show(fmt::format("{:3.0f}%  {}", 100 * done, work),
                                                     done);
                                         }
                                       },
                                   .precision = precision,
                                   .cpu = config.runtime.cpu};
  const bool takes_model = options.weights.empty() && is_safetensors_file(options.config);
  const std::string& weights = takes_model ? options.config : options.weights;
  if (weights.empty() && config.training.weights.empty() && config.training.start_from.empty()) {
    return lamina::validate(config.network, cases, settings);
  }
  MultiLayerNetwork network(config.network, {Helpers::reference});
  load_weights(network, config.training, weights);
  return lamina::validate(network, cases, settings);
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
