#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include <lamina/prediction_writer.hpp>
#include <lamina/summary.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace lamina::cli {
namespace {

/// Before any work is spent on predictions that could not be saved.
void check_out(const PredictOptions& options) {
  std::string type = std::filesystem::path(options.out).extension().string();
  std::ranges::transform(type, type.begin(), [](unsigned char c) { return std::tolower(c); });
  if (type != ".npy" && type != ".csv" && type != ".json") {
    throw InputError(options.out +
                     ": --out cannot tell the format; end the name with .csv, .json or .npy");
  }
  for (const std::string& input : options.inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(input, options.out, ignored)) {
      throw InputError(options.out + ": --out would replace an input; give it another name");
    }
  }
}

}  // namespace

int predict(const PredictOptions& options) {
  if (!options.out.empty()) check_out(options);
  const Config config = data_and_runtime_of(options);
  const auto model = MultiLayerNetwork::load(options.model, config.runtime);
  log_warnings_of(model, options.model, options);
  if (!options.layer.empty()) {
    (void)blaming("--layer", [&] { return layer_summary(model.config(), options.layer); });
  }
  PredictionDestination destination{
      .file = options.out, .prints_json = options.json, .top = options.top};
  if (options.json || options.out.empty()) destination.print = print_text;
  const Shape shape = write_predictions(model, {options.inputs.begin(), options.inputs.end()},
                                        {.layer = options.layer,
                                         .table = config.data.table,
                                         .unreadable = config.data.images.unreadable,
                                         .on_warning = log_warning,
                                         .lengths = options.lengths},
                                        destination);
  if (!options.out.empty()) {
    log_info(fmt::format("wrote {} outputs to {}", to_string(shape), options.out));
  }
  return exit_success;
}

}  // namespace lamina::cli
