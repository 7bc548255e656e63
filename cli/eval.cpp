#include <optional>

#include <lamina/loaders.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/launch.hpp"
#include "commands/eval.hpp"

namespace lamina::cli {
namespace {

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
  Config config = commands::config_to_evaluate(console(), {.data = options.data,
                                                           .overrides = overrides_of(options),
                                                           .masks = options.masks,
                                                           .targets = options.targets,
                                                           .images = options.images,
                                                           .unlabelled = options.unlabelled});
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
  commands::require_finite_score(evaluation, network);
  return exit_success;
}

}  // namespace lamina::cli
