#include "cli/run/ranks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "cli/launch.hpp"
#include "cli/run/differences.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina::cli {
namespace {

std::array<const Examples*, 3> sets_of(const OpenedData& data) {
  return {data.train.get(), data.validation.get(), data.test.get()};
}

/// Gives rank 0's on every rank.
Json pass_order(const Json& order) {
  return Json::parse(team()->exchange("an order", dump_json(order)).front());
}

void train_share(MultiLayerNetwork& network, const Config& config, const OpenedData& data,
                 const Engine::AfterStep& after_step) {
  Engine& engine = engine_of(network);
  // Each epoch, so that processors that round differently cannot drift apart.
  if (team()) engine.copy_from_leader();
  const TrainingConfig& training = config.training;
  const auto batches = data.train->training_batches(
      {training.batch_size, training.shuffle, config.network.seed, share_in(team().get())});
  engine.train_rest_of_epoch(*batches, after_step);
}

void follow(const Json& order, MultiLayerNetwork& network, const Config& config,
            const OpenedData& data) {
  if (order == "train") {
    train_share(network, config, data, [](const IterationReport& /*report*/) {});
    return;
  }
  Engine& engine = engine_of(network);
  engine.copy_from_leader();
  engine.release_memory();
  (void)inspect(network, *sets_of(data).at(order["set"]), order["most"]);
  engine.release_memory();
}

}  // namespace

void require_same_on_all_ranks(const std::string& name, const Json& value) {
  if (!team()) return;
  const std::vector<std::string> texts = team()->exchange("comparing " + name, dump_json(value));
  for (std::size_t rank = 1; rank < texts.size(); ++rank) {
    Differences differences;
    compare(name, Json::parse(texts[rank]), Json::parse(texts[0]), differences);
    if (differences.empty()) continue;
    throw InputError(fmt::format("rank {} differs from rank 0: {}. Give every rank the same files",
                                 rank, describe(differences, "{} is {} and not {}")));
  }
}

void require_same_config(const Config& config) {
  if (!team()) return;
  Config portable = config;
  portable.training.weights = portable.training.start_from = "";
  portable.data.images.cache_mib = 0;
  for (auto* source : {&portable.data.train, &portable.data.validation, &portable.data.test}) {
    if (*source) (*source)->features = (*source)->labels = (*source)->path = "";
  }
  portable.runtime = {config.runtime.helpers, config.runtime.helpers_by_type};
  const Json sections = Json::parse(portable.to_json());
  for (const auto& section : sections.items())
    require_same_on_all_ranks(section.key(), section.value());
}

void dismiss_ranks() {
  if (team()) team()->dismiss();
}

void train_rest_of_epoch(MultiLayerNetwork& network, const Config& config, const OpenedData& data,
                         const std::function<void(const IterationReport&)>& after_step) {
  if (team()) (void)pass_order("train");
  train_share(network, config, data, after_step);
}

Inspection inspect_together(MultiLayerNetwork& network, const OpenedData& data,
                            const Examples& examples, Index most) {
  if (team()) {
    const auto sets = sets_of(data);
    (void)pass_order({{"set", std::ranges::find(sets, &examples) - sets.begin()}, {"most", most}});
    engine_of(network).copy_from_leader();  // a resumed run may evaluate before it trains
  }
  return inspect(network, examples, most);
}

void follow_orders(MultiLayerNetwork& network, const Config& config, const OpenedData& data) {
  try {
    while (true) follow(pass_order({}), network, config, data);
  } catch (const Dismissed&) {
    return;
  }
}

}  // namespace lamina::cli
