// A config's data sets as iterators that a caller can keep.

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/loaders.hpp>
#include "core/differences.hpp"
#include "core/team.hpp"
#include "loaders/images/picture_evaluation.hpp"
#include "loaders/opened_data.hpp"
#include "loaders/split.hpp"
#include "nn/model/ensemble.hpp"

namespace lamina {
namespace {

/// A single pass reads each cached image once, so a larger cache would gain it little.
constexpr Index one_pass_cache_mib = 256;

/// Keeps the examples alive for as long as their batches are read.
class OwningIterator final : public DataSetIterator {
 public:
  OwningIterator(std::unique_ptr<const Examples> examples, const BatchOptions& options)
      : examples_(std::move(examples)), batches_(examples_->training_batches(options)) {}
  OwningIterator(std::unique_ptr<const Examples> examples, Share share, Index least)
      : examples_(std::move(examples)), batches_(examples_->batches_in_order(share, least)) {}

  void reset(Index epoch) override { batches_->reset(epoch); }
  bool next(DataSet& batch) override { return batches_->next(batch); }
  void skip(Index batches) override { batches_->skip(batches); }

 private:
  std::unique_ptr<const Examples> examples_;
  std::unique_ptr<DataSetIterator> batches_;
};

std::unique_ptr<DataSetIterator> in_order(std::unique_ptr<const Examples> examples,
                                          const MultiLayerNetwork& network) {
  if (!examples) return nullptr;
  return std::make_unique<OwningIterator>(std::move(examples), share_in(network.team()),
                                          least_batch(network));
}

/// Calls `open` and passes its warnings on. If it fails on one rank, it fails on all.
template <class Open>
OpenedData open_on_all_ranks(Team* team, const DataCallbacks& callbacks, const Open& open) {
  OpenedData data;
  together(team, [&] {
    data = open();
    if (callbacks.on_warning) std::ranges::for_each(data.warnings, std::ref(callbacks.on_warning));
    if (team != nullptr) require_same_on_all_ranks(team, "data", data.fingerprint());
  });
  return data;
}

OpenedData open_for_model(const MultiLayerNetwork& model, const DataConfig& data,
                          std::optional<Subset> set, const DataCallbacks& callbacks) {
  Team* team = model.team();
  return open_on_all_ranks(
      team, callbacks, [&] { return open_one_set(model, data, set, callbacks.on_progress, team); });
}

/// All the other members have trained on a row, so the whole ensemble would flatter itself.
Evaluation evaluate_members(const MultiLayerNetwork& ensemble, std::vector<MemberSets> sets,
                            const DataCallbacks& callbacks) {
  if (callbacks.on_warning) {
    callbacks.on_warning(
        "data.validation: each row is judged by the one member that this split holds it out of, "
        "which is fair only if the table and the split are still those of the run; to judge the "
        "members' mean, give other data");
  }
  const std::vector<MultiLayerNetwork> members = split_into_members(ensemble);
  std::vector<std::unique_ptr<DataSetIterator>> batches;
  std::vector<NetworkOnData> parts;
  parts.reserve(members.size());
  for (std::size_t i = 0; i < members.size(); ++i) {
    parts.push_back(
        {members[i], *batches.emplace_back(in_order(std::move(sets[i].validation), ensemble))});
  }
  return evaluate_in_turn(parts);
}

}  // namespace

DataIterators open_data_sets(MultiLayerNetwork& network, const Config& config,
                             const DataCallbacks& callbacks) {
  if (!config.data.train) throw InputError("data.train: there is no training data; add it");
  Config for_network = config;
  for_network.network = network.config();
  Team* team = network.team();
  OpenedData data = open_on_all_ranks(
      team, callbacks, [&] { return open_data(for_network, callbacks.on_progress, team); });
  data.attach_to(network);
  const BatchOptions options{config.training.batch_size, config.training.shuffle,
                             network.config().seed, share_in(team)};
  return {std::make_unique<OwningIterator>(std::move(data.train), options),
          in_order(std::move(data.validation), network), in_order(std::move(data.test), network)};
}

std::unique_ptr<DataSetIterator> training_batches(MultiLayerNetwork& network,
                                                  const Config& config) {
  return open_data_sets(network, config).train;
}

std::unique_ptr<DataSetIterator> evaluation_batches(const MultiLayerNetwork& model,
                                                    const DataConfig& data, Subset set,
                                                    const DataCallbacks& callbacks) {
  return in_order(open_for_model(model, data, set, callbacks).test, model);
}

Evaluation evaluate(const MultiLayerNetwork& model, const DataConfig& data,
                    std::optional<Subset> set, const DataCallbacks& callbacks) {
  DataConfig for_one_pass = data;
  for_one_pass.images.cache_mib = std::min(data.images.cache_mib, one_pass_cache_mib);
  OpenedData opened = open_for_model(model, for_one_pass, set, callbacks);
  if (!opened.members.empty()) return evaluate_members(model, std::move(opened.members), callbacks);
  std::unique_ptr<const Examples> examples = std::move(opened.test);
  if (const ImageExamples* pairs = as_image_pairs(examples.get())) {
    return evaluate_pictures(model, *pairs, all_rows(pairs->size())).evaluation;
  }
  return model.evaluate(*in_order(std::move(examples), model));
}

}  // namespace lamina
