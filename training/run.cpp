#include "training/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <new>
#include <utility>

#include "core/half.hpp"
#include "core/text.hpp"
#include "nn/model/frozen_body.hpp"
#include "nn/model/schedule_length.hpp"
#include "optim/updater.hpp"
#include "training/figures.hpp"
#include "training/ranks.hpp"
#include "training/report/report.hpp"
#include "training/resume.hpp"
#include "training/thresholds.hpp"

namespace lamina::training {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds report_interval{10};
/// An epoch on cached outputs may take a thousandth of the time that writing the body does.
constexpr std::chrono::seconds cached_checkpoint_interval{10};

/// Thrown to leave an evaluation that is no longer wanted.
struct StopRequest {};

/// The config without the keys that the caller's own network and iterators stand in for.
std::string config_for_report(const Config& config, const RunData& data) {
  if (data.is_from_config) return config.to_json();
  Json json = Json::parse(config.to_json());
  for (const char* section : {"data", "runtime"}) json.erase(section);
  for (const char* key : {"batch_size", "shuffle"}) json["training"].erase(key);
  return dump_json(json, 2);
}

}  // namespace

Run::Run(MultiLayerNetwork& network, const RunData& data, Config config,
         const TrainOptions& options, RunObserver& observer)
    : network_(network),
      data_(data),
      config_(std::move(config)),
      options_(options),
      observer_(observer),
      state_{.setup = setup_of(config_.training, data)} {
  const Index epochs_before = network.epoch();
  forget_inferred_schedule_length(network);
  const std::optional<Model> saved =
      is_leader() && !options.out.empty() ? open_folder() : std::nullopt;
  if (const auto& stage = config_.training.unfreeze;
      stage && on_any_rank(network.team(), "the run's stage", state_.frozen_epochs.has_value())) {
    unfreeze(network, stage->learning_rate);
  }
  start_average();  // before the network has updater state, which the average would copy
  if (saved) restore(*saved);
  if (!state_.first_epoch) state_.first_epoch = epochs_before;
  if (network.team() != nullptr) agree_with_leader();
  config_.training.epochs += state_.first_epoch.value_or(0);
  settle_schedule();
}

std::optional<Model> Run::open_folder() {
  const fs::path path =
      store_.emplace(options_.out, options_.resume, observer_).files().checkpoint();
  if (!fs::exists(path)) {
    if (options_.resume) {
      observer_.on_notice(fmt::format("there is no {}, so the run starts afresh", path.string()));
    }
    network_.restart_epoch();  // an unfinished one belongs to other training
    return std::nullopt;
  }
  is_resumed_ = true;
  Checkpoint saved = read_checkpoint(path, network_.config(), config_.training, data_, observer_);
  state_ = std::move(saved.state);
  return std::move(saved.model);
}

void Run::restore(const Model& saved) {
  if (!store_) return;
  restore_checkpoint(store_->files().checkpoint(), saved, network_,
                     average_ ? &average_->network() : nullptr);
  if (is_ensemble()) members_ = read_members(store_->files().checkpoint(), network_);
  if (std::ssize(members_) < state_.member || state_.member >= config_.training.members) {
    throw InputError(store_->files().checkpoint().string() +
                     ": the file is damaged: it lacks a member; copy it again");
  }
  if (average_ && saved.task) average_->network().set_task(*saved.task);
  if (config_.training.threshold_by) keep_thresholds(network_, saved.preprocessing.thresholds);
}

void Run::start_average() {
  if (const auto& settings = config_.training.weight_average) {
    average_.emplace(network_, *settings, state_.average_updates.value_or(0));
  }
}

void Run::agree_with_leader() {
  Team* team = network_.team();
  const std::string state = from_leader(team, "the run's state", state_.to_json());
  if (!store_) state_ = RunState::from_json(state);
  network_.copy_from_leader();
  // The checkpoint may have brought another learning rate.
  const auto leading =
      NetworkConfig::from_json(from_leader(team, "the network", network_.config().to_json()));
  if (!store_) network_.set_learning_rate(learning_rate_in(leading.updater));
  if (average_) average_->network().join(borrowed(team), config_.training.rank_statistics);
}

TrainResult Run::complete() {
  if (on_any_rank(network_.team(), "whether the run has finished", has_finished_already())) {
    if (store_) {
      const bool was_early = !is_ensemble() && network_.epoch() < last_epoch();
      observer_.on_notice(fmt::format("the run has finished already, after {}{}", position(),
                                      was_early ? ", by early stopping" : ""));
      store_->publish();
    }
  } else if (!train_and_finish()) {
    save_stopped();
  }
  return result();
}

bool Run::has_finished_already() const {
  if (!store_ || !state_.finished || has_epochs_left() || has_stage_left()) return false;
  const RunFiles& files = store_->files();
  return fs::exists(files.model()) && fs::exists(files.report()) &&
         (!options_.tensorboard || fs::exists(files.events()));
}

void Run::begin() {
  announce_stage();
  const bool had_finished = std::exchange(state_.finished, false);
  if (!store_) return;
  if (is_resumed_ && network_.iteration() > 0)
    observer_.on_notice(fmt::format("resuming after {}", position()));
  // The checkpoint comes first, because opening the journal takes the earlier end's lines away.
  if (had_finished) checkpoint();
  store_->open_journal(state_, options_.tensorboard);
  if (is_ensemble()) store_->journal().set_member(state_.member);
  // Nothing else could take the caller's own network back to where the run began.
  if (!is_resumed_ && !data_.is_from_config) checkpoint();
  recorded_ = network_.progress();
}

bool Run::has_epochs_left() const {
  return network_.epoch() < last_epoch() && !state_.validation.is_out_of_patience(config_.training);
}

bool Run::train_and_finish() {
  begin();
  try {
    if (!train_stage()) return false;
    while (has_stage_left()) {
      start_next_stage();
      if (!train_stage()) return false;
    }
    finish();
    return true;
  } catch (const StopRequest&) {
    return false;
  } catch (const DivergenceError& error) {
    attempt(observer_, [&] { save_waiting_best(); });
    attempt(observer_, [&] { write_report(fmt::format("Failed: {}.", error.what())); });
    throw;
  } catch (const InputError&) {
    save_interrupted();  // such as by an image that has gone, which leaves the network sound
    throw;
  } catch (const Error&) {
    throw;  // a disk, a GPU or a link has failed, so the last checkpoint is the one to trust
  } catch (const std::bad_alloc&) {
    throw;  // and this may have come in the middle of an update
  } catch (...) {
    save_interrupted();  // by a listener or an iterator
    throw;
  }
}

bool Run::train_stage() {
  if (!state_.frozen_epochs && has_epochs_left()) fill_cache();
  while (has_epochs_left()) {
    if (!train_epoch()) return false;
  }
  return true;
}

bool Run::train_epoch() {
  loss_scale_ = network_.loss_scale();
  FitOptions fit{.stop = options_.stop, .listeners = {borrowed<TrainingListener>(this)}};
  fit.listeners.insert(fit.listeners.end(), options_.listeners.begin(), options_.listeners.end());
  if (data_.validation) fit.validate = [this] { return validate(); };
  return cache_ ? cache_->fit(fit) : network_.fit(*stage_data().train, fit);
}

void Run::on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& report) {
  recorded_.reset();
  auto weight = static_cast<double>(report.examples);
  if (data_.examples_per_epoch > 0) {
    weight /= static_cast<double>(stage_data().examples_per_epoch);
  } else {
    state_.epoch_examples = state_.epoch_examples.value_or(0) + report.examples;
  }
  state_.epoch_score += report.score * weight;
  if (!is_leader()) return;  // the other ranks get rank 0's average before each evaluation
  const double scale = std::exchange(loss_scale_, network_.loss_scale());
  const bool was_skipped = loss_scale_ < scale;  // nothing else lowers it
  const bool scales_loss = network_.precision() == Precision::float16;
  if (store_) {
    store_->journal().record(report, scales_loss ? std::optional(scale) : std::nullopt,
                             was_skipped);
  }
  if (average_ && !was_skipped) {
    average_->update(network_);
    state_.average_updates = average_->updates();
  }
  const std::optional<Index> every = config_.training.checkpoint_every;
  if (every && network_.iteration() % *every == 0) checkpoint();
  recorded_ = network_.progress();
}

// An epoch is recorded at the first call that tells of its end, before a later listener can throw.
void Run::on_evaluation(const MultiLayerNetwork& /*network*/, const EvaluationReport& report) {
  record_epoch(report.epoch, &report.evaluation);
}

void Run::on_epoch_end(const MultiLayerNetwork& /*network*/, Index epoch) {
  if (!data_.validation) record_epoch(epoch, nullptr);
}

void Run::record_epoch(Index epoch, const Evaluation* validation) {
  recorded_.reset();
  const Index examples = std::exchange(state_.epoch_examples, std::nullopt).value_or(1);
  state_.last_epoch_score = std::exchange(state_.epoch_score, 0) / static_cast<double>(examples);
  EpochReport report{.epoch = epoch, .score = state_.last_epoch_score};
  if (validation != nullptr) {
    report.validation = run_figures(*validation, config_.training);
    report.is_best = record_validation(epoch, validation->examples(), report.validation);
  }
  const bool is_too_soon = cache_ && Clock::now() - last_checkpoint_ < cached_checkpoint_interval;
  if (!config_.training.checkpoint_every && !is_too_soon) checkpoint();
  recorded_ = network_.progress();
  observer_.on_epoch(report);
  if (Clock::now() - last_report_ >= report_interval) {
    write_report(fmt::format("Not finished: this is the run after {}.", position()));
  }
}

bool Run::record_validation(Index epoch, Index examples, const Figures& figures) {
  const TrainingConfig& training = config_.training;
  const RatedEpoch result = rate_epoch(epoch, network_.iteration(), figures, training.best_by);
  if (!std::isfinite(result.score)) {
    warn_once("the validation score is not finite" + overflow_hint(network_.precision()));
  } else if (lacks_figure(result, training.best_by)) {
    warn_once(fmt::format(
        "training.best_by: the validation data has no {}, so the score picks the best epoch; an "
        "evaluation of it says why",
        label_of(figures.front().first)));
  }
  // While float16 still looks for its loss scale, an epoch could not have improved anything.
  const bool counts = network_.iteration() == 0 || network_.skipped_steps() < network_.iteration();
  const bool is_best = counts && state_.validation.add(result, training);
  if (counts && training.reduce_on_plateau) {
    PlateauSchedule plateau(*training.reduce_on_plateau,
                            state_.plateau.value_or(PlateauState{network_.learning_rate_factor()}));
    network_.set_learning_rate_factor(plateau.update(-merit_of(result, training.best_by)));
    state_.plateau = plateau.state();
  }
  if (store_)
    store_->journal().record("validation", examples, figures, epoch, network_.iteration());
  if (is_best && is_ensemble()) {
    if (is_leader()) keep_member();
  } else if (is_best && store_) {
    cache_ ? cache_->keep_best(weights()) : store_->save_best(weights());
  }
  return is_best;
}

// It changes nothing in the state, so a run that stops within it repeats only the validation.
Evaluation Run::validate() {
  const Evaluation& evaluation = evaluate(*stage_data().validation);
  // The labels of the caller's own iterators are first seen here.
  check_best_by(config_.training, evaluation.is_regression(), network_.task());
  choose_thresholds();
  return evaluation;
}

void Run::choose_thresholds() {
  const std::optional<ThresholdBy> measure = config_.training.threshold_by;
  if (!measure || !inspection_) return;
  const std::vector<double> thresholds = decide_again(*inspection_, *measure);
  keep_thresholds(network_, thresholds);
  if (average_) keep_thresholds(average_->network(), thresholds);
  if (ensemble_) keep_thresholds(*ensemble_, thresholds);
  for (MultiLayerNetwork& member : member_networks_) keep_thresholds(member, thresholds);
  if (!std::exchange(has_chosen_thresholds_, true)) {
    warn_once(threshold_warning(inspection_->evaluation));
  }
}

void Run::warn_once(const std::string& message) {
  if (!message.empty() && warnings_.insert(message).second) observer_.on_warning(message);
}

MultiLayerNetwork& Run::evaluated() {
  if (ensemble_) return *ensemble_;
  return average_ ? average_->network() : network_;
}

const Evaluation& Run::evaluate(const EvaluationSet& set) {
  MultiLayerNetwork& model = evaluated();
  const auto before_part = [this] { throw_if_asked_to_stop(); };
  if (auto cached = cache_ ? cache_->inspect(model, set, before_part) : std::nullopt) {
    return inspection_.emplace(std::move(*cached)).evaluation;
  }
  model.copy_from_leader();
  network_.release_memory();
  const Inspection& inspection = inspection_.emplace(inspect(model, set, before_part));
  model.release_memory();
  return inspection.evaluation;
}

bool Run::is_asked_to_stop() const {
  bool is_asked = options_.stop.stop_requested();
  for (const auto& listener : options_.listeners) is_asked |= listener->wants_to_stop();
  return is_asked;
}

void Run::throw_if_asked_to_stop() const {
  if (on_any_rank(network_.team(), "whether to stop", is_asked_to_stop())) throw StopRequest{};
}

RunWeights Run::weights() const {
  return {network_, average_ ? &average_->network() : nullptr, members_};
}

void Run::fail_as_diverged() const {
  throw DivergenceError(fmt::format(
      "the score or the weights are not finite after iteration {}; lower the learning rate",
      std::max<Index>(network_.iteration() - 1, 0)));
}

void Run::checkpoint() {
  if (!store_) return;
  // A step checks the score before its update, so nothing has looked at these weights yet.
  if (!network_.has_finite_parameters()) fail_as_diverged();
  save_waiting_best();  // the checkpoint counts on it
  store_->save_checkpoint(weights(), state_);
  last_checkpoint_ = Clock::now();
}

void Run::save_waiting_best() {
  if (store_ && cache_) cache_->save_best(*store_);
}

void Run::write_report(const std::string& status) {
  if (!store_) return;
  const fs::path folder = fs::weakly_canonical(store_->files().folder);
  store_->save_report(
      to_html({.title = fmt::format("{} in {}", options_.name, folder.filename().string()),
               .status = status,
               .config = config_for_report(config_, data_),
               .network = network_,
               .history = store_->journal().history(),
               .best = is_ensemble() ? std::nullopt : state_.validation.best,
               .inspection = inspection_ ? &*inspection_ : nullptr,
               .average = &evaluated(),
               .explains = !has_epochs_left(),
               .split = inspection_ ? data_.split_of(inspection_->set) : "",
               .has_chosen_thresholds = config_.training.threshold_by.has_value(),
               .importance = importance_ ? &*importance_ : nullptr}));
  last_report_ = Clock::now();
}

std::string Run::position() const {
  return fmt::format("{} ({}{})", counted(network_.iteration(), "iteration"),
                     counted(network_.epoch(), "whole epoch"),
                     is_ensemble() ? " of " + counted(state_.member + 1, "member") : "");
}

}  // namespace lamina::training
