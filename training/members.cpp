#include "training/members.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "core/random.hpp"
#include "core/text.hpp"
#include "nn/model/copies.hpp"
#include "nn/model/ensemble.hpp"
#include "nn/model/weights.hpp"
#include "training/ranks.hpp"

namespace lamina::training {

void check_members(const Config& config) {
  const TrainingConfig& training = config.training;
  if (training.members == 1) return;
  require_joinable(config.network);
  if (training.unfreeze || training.frozen_cache_mib > 0) {
    throw InputError(
        "training.members: it does not combine with unfreeze or frozen_cache_mib; set it to 1");
  }
}

WeightReport load_start_of_member(MultiLayerNetwork& network, const TrainingConfig& training,
                                  Index member) {
  const auto& file = training.weights.empty() ? training.start_from : training.weights;
  if (file.empty()) return {};
  const std::vector<std::string> names = network.parameter_names();
  const auto is_of_member = [](const std::string& name) { return name.starts_with("member1."); };
  // Other runs need not read what may be a large file twice.
  const bool may_be_member = network.config().input.rank() < 3 || training.members > 1;
  const NamedTensors tensors = may_be_member && std::ranges::none_of(names, is_of_member)
                                   ? tensors_of_member(read_weights(file), member)
                                   : NamedTensors{};
  if (tensors.empty()) return load_start(network, training);
  return naming(file.string(),
                [&] { return take_weights(engine_of(network), tensors, Head::stays_fresh); });
}

void start_member(MultiLayerNetwork& network, const Config& config, Index member) {
  network.release_memory();
  NetworkConfig seeded = config.network;
  seeded.seed = derive_key(seeded.seed, member) >> 12U;  // a config holds no more bits
  MultiLayerNetwork first(seeded, {.helpers = Helpers::cpu, .threads = 1});
  if (leads(network.team())) load_start_of_member(first, config.training, member);
  MultiLayerNetwork next = network_like(network, config.network);
  copy_values(first, next);
  next.copy_from_leader();
  hand_over(network, std::move(next));
}

NamedTensors parameters_of(const MultiLayerNetwork& network) {
  NamedTensors tensors;
  for (const std::string& name : network.parameter_names()) tensors[name] = network.parameter(name);
  return tensors;
}

}  // namespace lamina::training
