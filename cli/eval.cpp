#include <cmath>
#include <optional>

#include <lamina/loaders.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/launch.hpp"

namespace lamina::cli {
namespace {

/// The config that DATA is, or one whose only data it is.
Config config_of(const EvalOptions& options) {
  if (const std::optional<DataSource> source = data_source_at(options.data)) {
    Config config = data_and_runtime_of(options);
    config.data.train = source;  // so that a folder with splits gives its test/ or val/
    return config;
  }
  Config config = load_config(options.data, options);
  if (!config.data.train && !config.data.validation && !config.data.test) {
    throw InputError(options.data + ": data: there is none to evaluate; add data.test");
  }
  return config;
}

Evaluation evaluate_with_progress(const MultiLayerNetwork& network, const DataConfig& data) {
  StatusLine line;
  return evaluate(
      network, data, std::nullopt,
      {.on_progress = [&](Index done, Index total) { line.show_images_checked(done, total); },
       .on_warning =
           [&](const std::string& warning) {
             line.clear();
             log_warning(warning);
           }});
}

}  // namespace

int eval(const EvalOptions& options) {
  Config config = config_of(options);
  fit_to_ranks(config.runtime);
  auto network = MultiLayerNetwork::load(options.model, config.runtime);
  log_warnings_of(network, options.model, options);
  if (team()) {
    network.join(team());
    network.copy_from_leader();
  }
  const Evaluation evaluation = evaluate_with_progress(network, config.data);
  print_line(options.json ? evaluation.to_json(options.top) : evaluation.to_text(options.top));
  if (!std::isfinite(evaluation.score())) {
    throw DivergenceError(
        network.precision() == Precision::float16
            ? "the score is not finite; float16 ends at 65504, so try another runtime.precision"
            : "the score is not finite; look for NaN or infinity in the data");
  }
  return exit_success;
}

}  // namespace lamina::cli
