#include "nn/model/copies.hpp"

#include <string>
#include <utility>

#include "nn/model/network_state.hpp"

namespace lamina {

MultiLayerNetwork network_like(const MultiLayerNetwork& other, const NetworkConfig& config) {
  const NetworkState& theirs = state_of(other);
  MultiLayerNetwork network(config, theirs.runtime);
  NetworkState& state = state_of(network);
  state.task = theirs.task;
  state.class_names = theirs.class_names;
  state.preprocessing = theirs.preprocessing;
  if (theirs.shared_team) network.join(theirs.shared_team, theirs.rank_statistics);
  return network;
}

void copy_values(const MultiLayerNetwork& from, MultiLayerNetwork& to) {
  for (const std::string& name : to.parameter_names()) to.set_parameter(name, from.parameter(name));
}

void hand_over(MultiLayerNetwork& network, MultiLayerNetwork next) {
  NetworkProgress& progress = engine_of(next).progress() = engine_of(network).progress();
  progress.learning_rate_factor = 1;
  progress.updater_start = {progress.iteration, progress.epoch, progress.idle_iterations()};
  state_of(next).listeners = state_of(network).listeners;
  network = std::move(next);
}

}  // namespace lamina
