#include "nn/model/schedule_length.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "nn/model/network_state.hpp"
#include "optim/updater.hpp"

namespace lamina {
namespace {

void give_schedule_length(MultiLayerNetwork& network, Index length) {
  Updater updater = network.config().updater;
  set_schedule_length(updater, length);
  network.set_learning_rate(learning_rate_in(updater));
}

}  // namespace

void settle_schedule_length(MultiLayerNetwork& network, Index epochs,
                            const std::function<Index()>& count_batches, std::string_view section) {
  const CosineSchedule* schedule = schedule_with_length(network.config().updater);
  const TrainingProgress done = network.progress();
  if (schedule == nullptr || epochs <= done.epoch) return;
  const bool is_by_epoch = schedule->unit == Unit::epoch;
  const UpdaterStart start = engine_of(network).progress().updater_start;
  std::optional<Index>& inferred_from = state_of(network).schedule_epochs;
  if (inferred_from && epochs > *inferred_from) {
    throw InputError(fmt::format(
        "{4}.learning_rate.length: it was left out, so the schedule ends with the "
        "first run, after epoch {0}, and this one goes on to {1}; set it: {2} stays at the final "
        "rate, and {3} stretches the schedule",
        *inferred_from, epochs, schedule->length,
        is_by_epoch ? std::to_string(epochs - start.epoch) : "a larger number of iterations",
        section));
  }
  if (schedule->length != 0) return;
  const Index length = is_by_epoch ? epochs - start.epoch
                                   : done.iteration - start.iteration +
                                         (epochs - done.epoch) * count_batches() - done.batch;
  give_schedule_length(network, std::max<Index>(length, 1));
  inferred_from = epochs;
}

void forget_inferred_schedule_length(MultiLayerNetwork& network) {
  if (state_of(network).schedule_epochs) give_schedule_length(network, 0);
}

void require_given_schedule_length(const MultiLayerNetwork& network) {
  const CosineSchedule* schedule = schedule_with_length(network.config().updater);
  if (schedule == nullptr || (schedule->length != 0 && !state_of(network).schedule_epochs)) return;
  throw InputError(
      "network.updater.learning_rate.length: it was left out, and single steps do not say how long "
      "the schedule is; set it, or set the network's learning rate to a number or to a schedule "
      "with a length");
}

}  // namespace lamina
