#include <fmt/core.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/data.hpp"
#include "cli/launch.hpp"
#include "cli/run/ranks.hpp"
#include "cli/run/run.hpp"
#include "cli/run/signals.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina::cli {
namespace {

void check_training(const TrainingConfig& training, const OpenedData& data) {
  if (training.early_stopping && !data.validation) {
    throw InputError(
        "training.early_stopping: it watches the validation data, and there is none; add "
        "data.validation, such as {\"type\": \"split\"}");
  }
  if (training.best_by == BestBy::accuracy && data.is_regression) {
    throw InputError("training.best_by: a regression has no accuracy; use \"score\"");
  }
}

void print_results(const Json& results) {
  print_line("model: " + printable(results["model"].get<std::string>()));
  if (results.contains("best")) {
    const Json& best = results["best"];
    print_line(fmt::format("best: {}, from epoch {}", printable(best["model"].get<std::string>()),
                           best["epoch"].get<Index>() + 1));
  }
  print_line("report: " + printable(results["report"].get<std::string>()));
  for (const char* split : {"validation", "test"}) {
    if (!results.contains(split)) continue;
    const auto main = results[split].begin();
    print_line(fmt::format("{} {}: {}", split, label_of(main.key()),
                           console_text(main.key(), main->get<double>())));
  }
}

}  // namespace

int train(const TrainOptions& options) {
  Config config = load_config(options.config, options);
  if (!options.weights.empty()) config.training.weights = options.weights;
  fit_to_ranks(config.runtime);
  require_same_config(config);
  const bool leads = !team() || team()->leads();
  MultiLayerNetwork network(config.network, config.runtime);
  if (leads) load_weights(network, config.training);
  config.training.epochs += network.epoch();  // a model that goes on has epochs behind it
  const OpenedData data = open_training_data(config, options.config);
  naming(options.config, [&] { check_training(config.training, data); });
  data.attach_to(network);
  require_same_on_all_ranks("data", data.fingerprint());
  Engine& engine = engine_of(network);
  // Refuses a batch that cannot fit before anything is written.
  const Index batch = std::min(config.training.batch_size, data.train->size());
  (void)engine.plan(PlanKey::training(ceil_div(batch, share_in(team().get()).ranks)));
  if (team()) engine.join(team(), config.training.rank_statistics == RankStatistics::global);

  if (!leads) {
    ignore_stop_signals();
    follow_orders(network, config, data);
    return exit_success;
  }
  defer_stop_signals();
  Run run(options, config, data, network);
  const bool has_finished = run.complete();
  dismiss_ranks();
  if (options.json) {
    print_json(run.results());
  } else {
    print_results(run.results());
  }
  return has_finished ? exit_success : exit_signal_base + stop_signal();
}

}  // namespace lamina::cli
