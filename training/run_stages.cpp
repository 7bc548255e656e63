// A run's stages: a frozen body and then all layers, or one member of an ensemble after another.

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "nn/model/fit.hpp"
#include "nn/model/frozen_body.hpp"
#include "nn/model/schedule_length.hpp"
#include "nn/runtime/engine.hpp"
#include "training/members.hpp"
#include "training/run.hpp"

namespace lamina::training {
namespace {

Index count_frozen_layers(const MultiLayerNetwork& network) {
  return std::ranges::count_if(engine_of(network).graph().layers(), [](const Layer& layer) {
    return layer.is_frozen && !layer.parameters.empty();
  });
}

}  // namespace

const RunData& Run::stage_data() const {
  return data_.members.empty() ? data_ : data_.members[state_.member];
}

void Run::announce_stage() {
  if (is_ensemble()) {
    observer_.on_member(state_.member, config_.training.members, first_epoch_of_member());
  }
  const Index examples = stage_data().examples_per_epoch;
  const Index in_epoch =
      std::min(network_.progress().batch * config_.training.batch_size, examples);
  observer_.on_start({last_epoch(), examples, network_.epoch() * examples + in_epoch});
}

Index Run::last_epoch() const {
  const TrainingConfig& training = config_.training;
  const Index start = engine_of(network_).progress().updater_start.epoch;
  if (state_.member > 0) return start + training.epochs - state_.first_epoch.value_or(0);
  if (!state_.frozen_epochs || !training.unfreeze) return training.epochs;
  return start + training.unfreeze->epochs;
}

bool Run::has_stage_left() const {
  const TrainingConfig& training = config_.training;
  return (training.unfreeze && !state_.frozen_epochs) || state_.member + 1 < training.members;
}

void Run::settle_schedule() {
  const auto batches = [&] {
    return data_.is_from_config
               ? ceil_div(stage_data().examples_per_epoch, config_.training.batch_size)
               : count_batches(network_, *data_.train);
  };
  settle_schedule_length(network_, last_epoch(), batches,
                         state_.frozen_epochs ? "training.unfreeze" : "network.updater");
}

// The best epoch stays that of the whole run. All else that watches or averages starts again.
void Run::unfreeze_layers() {
  const TrainingConfig& training = config_.training;
  if (!training.unfreeze) return;
  checkpoint();
  cache_.reset();
  recorded_.reset();
  const Index frozen_before = count_frozen_layers(network_);
  unfreeze(network_, training.unfreeze->learning_rate);
  state_.frozen_epochs = training.epochs - state_.first_epoch.value_or(0);
  state_.validation = {.best = state_.validation.best};
  restart_watching();
  const std::string epochs = counted(training.unfreeze->epochs, "epoch");
  if (count_frozen_layers(network_) < frozen_before) {
    observer_.on_notice("the body is unfrozen, and trains too for " + epochs);
  } else {
    observer_.on_warning(
        "training.unfreeze: network.frozen_through holds no weights back, so the same layers train "
        "for another " +
        epochs);
  }
  announce_stage();
}

void Run::start_next_stage() { is_ensemble() ? start_next_member() : unfreeze_layers(); }

void Run::keep_member() {
  members_.resize(state_.member + 1);
  members_.back() = parameters_of(evaluated());
}

void Run::report_member() {
  const std::optional<RatedEpoch>& best = state_.validation.best;
  if (!is_leader() || !best) return;
  observer_.on_notice(fmt::format(
      "member {}/{} keeps its epoch {}, with a validation score of {:.4g}", state_.member + 1,
      config_.training.members, best->epoch + 1 - first_epoch_of_member(), best->score));
}

Index Run::first_epoch_of_member() const {
  return last_epoch() - config_.training.epochs + state_.first_epoch.value_or(0);
}

void Run::start_next_member() {
  if (is_leader() && std::ssize(members_) <= state_.member) {
    check_last_update();
    keep_member();  // no validation has chosen an epoch
  }
  report_member();
  recorded_.reset();
  start_member(network_, config_, ++state_.member);
  state_.validation = {};
  restart_watching();
  if (store_) store_->journal().set_member(state_.member);
  announce_stage();
}

void Run::restart_watching() {
  state_.plateau.reset();
  state_.average_updates.reset();
  start_average();
  if (average_ && network_.team() != nullptr) {
    average_->network().join(borrowed(network_.team()), config_.training.rank_statistics);
  }
  settle_schedule();
  recorded_ = network_.progress();
}

// The budget's size changes no bit, but whether there is a cache does. So the first step settles
// that.
void Run::fill_cache() {
  const TrainingConfig& training = config_.training;
  const bool has_begun =
      network_.epoch() > state_.first_epoch.value_or(0) || network_.progress().batch > 0;
  const bool is_required = has_begun && state_.is_cached;
  state_.is_cached = is_required;
  if (training.frozen_cache_mib == 0 && !is_required) return;
  if (has_begun && !is_required) {
    observer_.on_warning(
        "training.frozen_cache_mib: this run began without a cache, so every epoch runs all "
        "layers; only a new run can have one");
    return;
  }
  try {
    cache_ = FeatureCache::of(network_, data_, training, observer_,
                              [this] { throw_if_asked_to_stop(); });
    state_.is_cached = true;
  } catch (const NoCache& refusal) {
    if (is_required) {
      throw InputError(
          fmt::format("training.frozen_cache_mib: cannot resume, because the run trains on cached "
                      "outputs, and {}; raise it again",
                      refusal.reason));
    }
    observer_.on_warning(fmt::format(
        "training.frozen_cache_mib: {}, so every epoch runs all layers{}", refusal.reason,
        refusal.is_past_budget ? "; to have the cache, raise it and start a new run" : ""));
  }
  last_report_ = last_checkpoint_ = Clock::now();
}

}  // namespace lamina::training
