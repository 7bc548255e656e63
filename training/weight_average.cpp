#include <lamina/weight_average.hpp>

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "nn/config/training_json.hpp"

namespace lamina {

WeightAverage::WeightAverage(const MultiLayerNetwork& network, const WeightAveraging& settings,
                             Index updates)
    : decay_(settings.decay), updates_(updates), average_(network.clone()) {
  check_values(TrainingConfig{.weight_average = settings}, "training");
  if (updates < 0) {
    throw InputError(fmt::format("an average cannot have {} updates; give 0 or more", updates));
  }
}

void WeightAverage::update(const MultiLayerNetwork& network) {
  const auto count = static_cast<double>(updates_);
  average_.move_toward(network, 1 - std::min(decay_, (1 + count) / (10 + count)));
  // Training labels may have settled the task since the copy was made.
  if (const std::optional<TaskKind> kind = network.task().kind()) average_.set_task(*kind);
  ++updates_;
}

}  // namespace lamina
