#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include <lamina/prediction.hpp>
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
  if (!options.layer.empty()) {
    (void)blaming("--layer", [&] { return layer_summary(model.config(), options.layer); });
  }
  const Predictions predictions =
      predict_files(model, {options.inputs.begin(), options.inputs.end()},
                    {.layer = options.layer,
                     .table = config.data.table,
                     .unreadable = config.data.images.unreadable,
                     .on_warning = log_warning});
  if (!options.out.empty()) {
    predictions.save(options.out, options.top);
    log_info(fmt::format("wrote {} outputs to {}", to_string(predictions.outputs().shape()),
                         options.out));
  }
  if (options.json) {
    print_line(predictions.to_json(options.top));
  } else if (options.out.empty()) {
    print_text(predictions.to_text(options.top));
  }
  return exit_success;
}

}  // namespace lamina::cli
