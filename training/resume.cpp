#include "training/resume.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/differences.hpp"
#include "core/text.hpp"
#include "nn/config/training_json.hpp"
#include "nn/model/frozen_body.hpp"
#include "optim/updater.hpp"

namespace lamina::training {
namespace {

[[noreturn]] void refuse(const std::filesystem::path& checkpoint, const JsonDifferences& changes) {
  throw InputError(fmt::format(
      "{}: cannot resume, because the run has changed: {}. Undo that, or start a new run without "
      "resuming, with this file as training.weights if it fits",
      checkpoint.string(), describe(changes, "{} was {} and is {}")));
}

RunState state_in(const Model& model) {
  if (model.run.empty()) {
    throw InputError(
        "this is a model and not a checkpoint; start a new run without resuming, with it as "
        "training.weights");
  }
  return RunState::from_json(model.run);
}

/// If the run began with the schedule's length left out, the network may leave it out again, and
/// gets the checkpoint's; or it may give one, which then replaces the checkpoint's.
NetworkConfig with_schedule_reconciled(NetworkConfig network, Model& checkpoint) {
  const CosineSchedule* given = schedule_with_length(network.updater);
  const CosineSchedule* saved = schedule_with_length(checkpoint.network.updater);
  if (given == nullptr || saved == nullptr) return network;
  if (checkpoint.schedule_epochs && given->length == 0) {
    set_schedule_length(network.updater, saved->length);
  } else if (checkpoint.schedule_epochs || saved->length == 0) {
    set_schedule_length(checkpoint.network.updater, given->length);
    checkpoint.schedule_epochs.reset();
  }
  return network;
}

/// Once the layers are unfrozen, the stage before is over, and its length can no longer change.
NetworkConfig network_at_stage(const std::filesystem::path& checkpoint,
                               const NetworkConfig& network, const TrainingConfig& training,
                               const RunState& state) {
  if (!state.frozen_epochs) return network;
  if (!training.unfreeze) refuse(checkpoint, {{"training.unfreeze", "set", "absent"}});
  if (training.epochs != *state.frozen_epochs) {
    refuse(checkpoint, {{"training.epochs", std::to_string(*state.frozen_epochs),
                         std::to_string(training.epochs)}});
  }
  return unfrozen(network, training.unfreeze->learning_rate);
}

}  // namespace

Json setup_of(const TrainingConfig& training, const RunData& data) {
  const Json section = to_json(training);
  Json kept = Json::object();
  const auto keep = [&](const char* key) {
    if (section.contains(key)) kept[key] = section[key];
  };
  if (data.is_from_config) std::ranges::for_each(std::array{"batch_size", "shuffle"}, keep);
  std::ranges::for_each(
      std::array{"best_by", "reduce_on_plateau", "weight_average", "threshold_by"}, keep);
  // Those that have finished cannot train for longer.
  if (training.members > 1)
    std::ranges::for_each(std::array{"members", "epochs", "early_stopping"}, keep);
  const Json setup{{"training", kept}, {"data", data.fingerprint}};
  return Json::parse(dump_json(setup));  // as it comes back from a file
}

Checkpoint read_checkpoint(const std::filesystem::path& path, const NetworkConfig& network,
                           const TrainingConfig& training, const RunData& data,
                           RunObserver& observer) {
  const Json setup = setup_of(training, data);
  Model model = read_model_without_tensors(path);
  RunState state = naming(path.string(), [&] { return state_in(model); });
  JsonDifferences changes;
  const NetworkConfig wanted =
      with_schedule_reconciled(network_at_stage(path, network, training, state), model);
  compare_json("network", parse_json(model.network.to_json()), parse_json(wanted.to_json()),
               changes);
  // The caller may have set the rate of its own network during the run.
  const auto is_rate = [](const JsonDifference& change) {
    return change.path.starts_with("network.updater.learning_rate");
  };
  const bool has_other_rate = !data.is_from_config && std::erase_if(changes, is_rate) > 0;
  for (const auto& section : setup.items()) {
    compare_json(section.key(), state.setup[section.key()], section.value(), changes);
  }
  // The test data decides nothing in training, so it is no reason to lose a run.
  const auto is_harmless = [](const JsonDifference& change) {
    return change.path.starts_with("data.test");
  };
  if (!std::ranges::all_of(changes, is_harmless)) refuse(path, changes);
  if (!model.preprocessing.input_range && !data.gamma_warning.empty()) {
    observer.on_warning(data.gamma_warning);
  }
  if (has_other_rate) {
    observer.on_notice(
        "the run goes on with the checkpoint's learning rate, and not the network's");
  }
  if (!changes.empty()) {
    observer.on_warning(
        fmt::format("the test data has changed: {}", describe(changes, "{} was {} and is {}")));
    state.setup = setup;
    state.finished = false;
  }
  return {std::move(model), std::move(state)};
}

}  // namespace lamina::training
