// How a run ends: finished, stopped or interrupted.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "nn/model/ensemble.hpp"
#include "training/figures.hpp"
#include "training/members.hpp"
#include "training/run.hpp"

namespace lamina::training {
namespace {

/// A few are the price of finding float16's loss scale, but they may be much of a short run.
void check_skipped_steps(const MultiLayerNetwork& network, RunObserver& observer) {
  if (10 * network.skipped_steps() <= network.iteration()) return;
  const std::string message = fmt::format(
      "{} of {} overflowed float16 and changed nothing; train for longer, scale the data down, or "
      "set runtime.precision to \"bfloat16\"",
      network.skipped_steps(), counted(network.iteration(), "iteration"));
  if (network.skipped_steps() == network.iteration()) throw DivergenceError(message);
  observer.on_warning(message);
}

}  // namespace

void Run::finish() {
  if (is_leader()) {
    save_waiting_best();
    check_last_update();
    check_skipped_steps(network_, observer_);
  }
  if (is_ensemble()) {
    join_members();
  } else if (config_.training.threshold_by && !inspection_) {
    (void)validate();  // a run that resumes after its last epoch has validated nothing yet
  }
  if (store_) {
    state_.logs = store_->journal().sync();
    store_->save_model(weights());
    if (is_ensemble() && data_.validation) store_->save_best(weights());
  }
  inspect_last_weights();
  if (!store_) {
    state_.finished = true;
    return;
  }
  recorded_.reset();
  const std::string status = final_status();
  rank_columns();
  write_report(status);
  store_->finish(weights(), state_);
  store_->publish();
}

std::string Run::final_status() {
  if (is_ensemble()) {
    return fmt::format(
        "Finished after {}. The model is the mean of the members{}.{}", position(),
        data_.validation ? ", each at its best epoch" : "",
        data_.held_out ? " Each validation row is judged by the member that held it out." : "");
  }
  if (network_.epoch() >= last_epoch()) return fmt::format("Finished after {}.", position());
  std::string status =
      fmt::format("Stopped early after {}: the last {} gained nothing on the validation data.",
                  position(), counted(state_.validation.epochs_without_gain, "epoch"));
  observer_.on_notice(status);
  return status;
}

void Run::join_members() {
  report_member();
  if (is_leader() && std::ssize(members_) <= state_.member) keep_member();
  // The other ranks get their weights from rank 0.
  if (!is_leader()) members_.assign(config_.training.members, parameters_of(network_));
  network_.release_memory();
  ensemble_ = ensemble_network(network_, members_);
  if (data_.held_out) member_networks_ = split_into_members(*ensemble_);
  inspection_.reset();
  if (!data_.validation) return;
  inspect_members();
  choose_thresholds();
  if (inspection_ && !inspection_->has_mistakes) inspect_members();
}

std::vector<JudgedNetwork> Run::judged_members() const {
  std::vector<JudgedNetwork> judged;
  judged.reserve(member_networks_.size());
  for (std::size_t i = 0; i < member_networks_.size(); ++i) {
    judged.push_back({member_networks_[i], *data_.members[i].validation});
  }
  return judged;
}

// Where the other members have trained on a row, only the one that held it out can be judged on it.
void Run::inspect_members() {
  if (!data_.held_out) return (void)evaluate(*data_.validation);
  inspection_.emplace(
      inspect(judged_members(), *data_.held_out, [this] { throw_if_asked_to_stop(); }));
}

void Run::inspect_last_weights() {
  if (!data_.test && (!inspection_ || !inspection_->has_mistakes)) {
    evaluate(data_.validation ? *data_.validation : *data_.training_sample);
  }
  if (store_ && is_ensemble()) store_->journal().set_member(std::nullopt);
  if (is_leader() && data_.validation && inspection_) {
    const Evaluation& evaluation = inspection_->evaluation;
    last_validation_ = run_figures(evaluation, config_.training);
    validation_summary_ = summary_lines("validation", evaluation);
    if (is_ensemble()) record_end("validation", evaluation);
  }
  if (data_.test) test();
}

void Run::record_end(const char* split, const Evaluation& evaluation) {
  if (!store_) return;
  recorded_.reset();
  store_->journal().record(split, evaluation.examples(), run_figures(evaluation, config_.training),
                           std::max<Index>(network_.epoch() - 1, 0), network_.iteration());
}

void Run::test() {
  const EvaluationReport report{"test", std::max<Index>(network_.epoch() - 1, 0),
                                evaluate(*data_.test)};
  // The listeners come before the journal, so that one that throws leaves no line to be repeated.
  for (const auto& listener : options_.listeners) listener->on_evaluation(network_, report);
  if (!is_leader()) return;
  last_test_ = run_figures(report.evaluation, config_.training);
  record_end("test", report.evaluation);
  test_summary_ = summary_lines("test", report.evaluation);
}

/// No later step checks what the last update did, so this does, before it replaces a good model.
void Run::check_last_update() {
  const DataSet batch = cache_ ? DataSet{} : data_.first_batch();
  network_.release_memory();
  const double score = cache_ ? cache_->score() : batch.size() == 0 ? 0 : network_.score(batch);
  if (!std::isfinite(score) || !network_.has_finite_parameters()) fail_as_diverged();
  network_.release_memory();
}

// The other ranks have finished, so a request to stop costs only this part of the report.
void Run::rank_columns() {
  if (!inspection_) return;
  const std::vector judged = inspection_->set == data_.held_out.get()
                                 ? judged_members()
                                 : std::vector{JudgedNetwork{evaluated(), *inspection_->set}};
  importance_ = measure_importance(network_.preprocessing().table, judged,
                                   [this] { return is_asked_to_stop(); });
}

void Run::save_stopped() {
  if (!store_) return;
  checkpoint();
  store_->save_model(weights());
  write_report(fmt::format("Stopped after {}. It can be resumed.", position()));
  observer_.on_notice(fmt::format("stopped after {}, and saved to {}; resume it to go on",
                                  position(), store_->files().checkpoint().string()));
}

void Run::save_interrupted() {
  // One of the network's own listeners may have thrown before this run heard of a step.
  const bool is_recorded = recorded_ && recorded_->iteration == network_.iteration() &&
                           recorded_->epoch == network_.epoch();
  if (is_recorded && network_.iteration() > 0) attempt(observer_, [&] { checkpoint(); });
}

TrainResult Run::result() const {
  TrainResult result{.finished = state_.finished,
                     .epochs = network_.epoch(),
                     .iterations = network_.iteration(),
                     .best = is_ensemble() ? std::nullopt : state_.validation.best,
                     .skipped_steps = network_.skipped_steps(),
                     .members = config_.training.members};
  if (network_.epoch() > 0) result.score = state_.last_epoch_score;
  result.validation = last_validation_;
  result.test = last_test_;
  result.validation_summary = validation_summary_;
  result.test_summary = test_summary_;
  if (!store_) return result;
  const RunFiles& files = store_->files();
  result.model = files.model();
  result.report = files.report();
  const History history = store_->history();
  result.validation = history.latest("validation");
  result.test = history.latest("test");
  const auto take_best = [&](const RatedEpoch& best) {
    result.best = best;
    result.best_model = files.best();
    if (best.figure && !result.validation.empty()) {
      result.best_figures = {{result.validation.front().first, *best.figure}};
    }
  };
  if (is_ensemble() && state_.finished && !result.validation.empty()) {
    take_best(rate_epoch(network_.epoch() - 1, network_.iteration(), result.validation,
                         config_.training.best_by));
  } else if (!is_ensemble() && state_.validation.best) {
    take_best(*state_.validation.best);
  }
  return result;
}

MultiLayerNetwork Run::model() const {
  return ensemble_ ? ensemble_->clone() : with_average_weights(weights());
}

}  // namespace lamina::training
