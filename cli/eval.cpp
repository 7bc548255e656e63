#include <algorithm>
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
  const bool has_pairs = !options.masks.empty() || !options.targets.empty();
  if (const std::optional<DataSource> source = data_source_at(options.data)) {
    Config config = data_and_runtime_of(options);
    config.data.train = source;  // so that a folder with splits gives its test/ or val/
    config.data.train->masks = options.masks;
    config.data.train->targets = options.targets;
    config.data.train->images = options.images;
    const bool is_folder = source->type == DataFormat::image_folder;
    if (is_folder ? !options.images.empty() : has_pairs) {
      throw InputError(options.data +
                       ": --masks and --targets go with a folder of images, and "
                       "--images with a table; leave the other out");
    }
    return config;
  }
  if (has_pairs || !options.images.empty()) {
    throw InputError(options.data +
                     ": a config names its own folders; leave out --masks, --targets and --images");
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
  std::ranges::copy(options.unlabelled, std::back_inserter(config.data.masks.unlabelled));
  fit_to_ranks(config.runtime);
  auto network = MultiLayerNetwork::load(options.model, config.runtime);
  log_warnings_of(network, options.model, options);
  adjust_model(network, options, config.data);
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
