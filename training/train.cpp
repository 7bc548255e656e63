// Both forms of `train` check their input and prepare a network and its data for a Run.

#include <fmt/core.h>

#include <algorithm>

#include <lamina/training.hpp>
#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "nn/config/training_json.hpp"
#include "nn/model/class_balance.hpp"
#include "nn/model/fit.hpp"
#include "training/in_memory.hpp"
#include "training/members.hpp"
#include "training/ranks.hpp"
#include "training/run.hpp"
#include "training/thresholds.hpp"

namespace lamina::training {
namespace {

void require_folder(const TrainOptions& options, const Team* team) {
  if (leads(team) && options.out.empty()) {
    throw InputError("the run has no output folder; name one");
  }
}

void check_listeners(const TrainOptions& options) {
  if (std::ranges::count(options.listeners, nullptr) > 0) {
    throw InputError("a listener is null; make one with std::make_shared");
  }
}

void check_validation(const TrainingConfig& training, const RunData& data) {
  std::string_view key = training.threshold_by ? "threshold_by" : "";
  if (training.reduce_on_plateau) key = "reduce_on_plateau";
  if (training.early_stopping) key = "early_stopping";
  if (data.validation || key.empty()) return;
  throw InputError(fmt::format(
      "training.{}: it watches the validation data, and there is none; add {}", key,
      data.is_from_config ? R"(data.validation, such as {"type": "split"})" : "an iterator of it"));
}

/// The other ranks need not have the file, because they get their weights from rank 0.
void load_start_on_leader(MultiLayerNetwork& network, const TrainingConfig& training,
                          const Team* team, RunObserver& observer) {
  const auto& file = training.weights.empty() ? training.start_from : training.weights;
  if (leads(team) && !file.empty())
    observer.on_weights_loaded(load_start_of_member(network, training, 0), file);
}

OpenedData open_training_data(const Config& config, Team* team, RunObserver& observer) {
  if (!config.data.train) {
    throw InputError(
        "data.train: there is no training data; add {\"type\": \"npy\" or \"idx\", \"features\": "
        "<file>, \"labels\": <file>}, or let lamina init write a config for an image folder or a "
        "CSV");
  }
  OpenedData data = open_data(
      config, [&](Index done, Index total) { observer.on_images_checked(done, total); }, team);
  for (const std::string& warning : data.warnings) observer.on_warning(warning);
  return data;
}

/// Fills in a `network.input` that is left out. A table must be opened for that, and is returned.
std::optional<OpenedData> settle_input(Config& config, Team* team, RunObserver& observer) {
  if (!leaves_input_out(config.network)) return std::nullopt;
  if (config.data.train && config.data.train->type != DataFormat::csv) {
    config = with_input_from_data(config);
    return std::nullopt;
  }
  OpenedData data = open_training_data(config, team, observer);
  config.network.input = data.input;
  return data;
}

void settle_class_weights(NetworkConfig& network, const OpenedData& data, RunObserver& observer) {
  const std::vector<Index> absent = balance_classes(network, *data.train->batches_in_order());
  if (absent.empty()) return;
  const Index first = absent.front();
  observer.on_warning(fmt::format(
      "class_weights: no training example is of the class \"{}\"{}, so it keeps a weight of 1",
      first < std::ssize(data.class_names) ? printable(data.class_names[first])
                                           : std::to_string(first),
      absent.size() > 1 ? fmt::format(" or of {} more", absent.size() - 1) : ""));
}

/// If there is a place for the `model`, the run needs no folder.
TrainResult train_config(Config config, const TrainOptions& options, RunObserver& observer,
                         std::optional<MultiLayerNetwork>* model = nullptr) {
  Team* team = options.team.get();
  const TrainingConfig& training = config.training;
  if (model == nullptr) require_folder(options, team);
  check_listeners(options);
  check_values(training, "training");
  // Ranks that each chose for themselves might choose differently, or all take the same GPU.
  if (team != nullptr && config.runtime.helpers == Helpers::automatic) {
    config.runtime.helpers = Helpers::cpu;
  }
  check_members(config);
  require_same_config(team, config);
  // Otherwise the network comes first, because its faults show at once and the data's take long.
  std::optional<OpenedData> early = settle_input(config, team, observer);
  if (balances_classes(config.network)) {
    if (!early) early = open_training_data(config, team, observer);
    settle_class_weights(config.network, *early, observer);
  }
  MultiLayerNetwork network(config.network, config.runtime);
  require_learnable(network);
  load_start_on_leader(network, training, team, observer);
  for (const std::string& warning : network.warnings()) observer.on_warning(warning);

  const OpenedData opened = early ? std::move(*early) : open_training_data(config, team, observer);
  const Share share = share_in(team);
  const RunData data = run_data_of(opened, config, team, least_batch(network));
  check_validation(training, data);
  opened.attach_to(network);
  check_best_by(training, network.task().kind() == TaskKind::regression, network.task());
  check_threshold_by(config, network.task());
  require_same_on_all_ranks(team, "data", opened.fingerprint());
  // A batch that cannot fit is refused before anything is written.
  network.require_memory_for(
      ceil_div(std::min(training.batch_size, data.examples_per_epoch), share.ranks));
  if (team != nullptr) network.join(options.team, training.rank_statistics);
  Run run(network, data, config, options, observer);
  TrainResult result = run.complete();
  if (model != nullptr && result.finished) *model = run.model();
  return result;
}

TrainResult train_network(MultiLayerNetwork& network, const TrainingData& iterators,
                          const TrainingConfig& training, const TrainOptions& options,
                          RunObserver& observer) {
  if (options.team) network.join(options.team, training.rank_statistics);
  Team* team = network.team();
  require_folder(options, team);
  check_listeners(options);
  check_values(training, "training");
  require_learnable(network);
  if (training.members > 1) {
    throw InputError(
        "training.members: an ensemble is not the network that was given; train a config, or set "
        "it to 1");
  }
  const Config config{.network = network.config(), .training = training};
  require_same_config(team, config);
  const RunData data = run_data_of(iterators);
  require_same_on_all_ranks(team, "data", data.fingerprint);
  check_validation(training, data);
  check_best_by(training, network.task().kind() == TaskKind::regression, network.task());
  check_threshold_by(config, network.task());
  load_start_on_leader(network, training, team, observer);
  return Run(network, data, config, options, observer).complete();
}

/// Calls `train` with an observer. If it throws on any rank, it throws on all.
template <class Train>
TrainResult on_all_ranks(Team* team, const TrainOptions& options, const Train& train) {
  RunObserver silent;
  TrainResult result;
  together(team, [&] { result = train(options.observer ? *options.observer : silent); });
  return result;
}

}  // namespace

TrainedModel train_in_memory(const Config& config, TrainOptions options) {
  options.out.clear();
  options.team.reset();
  TrainedModel trained;
  trained.result = on_all_ranks(nullptr, options, [&](RunObserver& observer) {
    return train_config(config, options, observer, &trained.model);
  });
  return trained;
}

}  // namespace lamina::training

namespace lamina {

TrainResult train(const Config& config, const TrainOptions& options) {
  return training::on_all_ranks(options.team.get(), options, [&](RunObserver& observer) {
    return training::train_config(config, options, observer);
  });
}

TrainResult train(MultiLayerNetwork& network, const TrainingData& data,
                  const TrainingConfig& training, const TrainOptions& options) {
  Team* team = options.team ? options.team.get() : network.team();
  return training::on_all_ranks(team, options, [&](RunObserver& observer) {
    return training::train_network(network, data, training, options, observer);
  });
}

}  // namespace lamina
