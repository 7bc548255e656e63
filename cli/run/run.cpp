#include "cli/run/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "cli/report/report.hpp"
#include "cli/run/ranks.hpp"
#include "cli/run/resume.hpp"
#include "cli/run/signals.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds report_interval{10};
/// With no other data, the report looks at this many training examples, which takes little time.
constexpr Index most_training_examples = 1000;

Json json_of(const Figures& figures) {
  Json json = Json::object();
  for (const auto& [name, value] : figures) json[name] = value;
  return json;
}

std::string counted(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string remark_on(const Evaluation& evaluation, bool is_best) {
  const auto [name, value] = figures_of(evaluation).front();
  return fmt::format("  validation {} {}, score {:.4g}{}", label_of(name),
                     console_text(name, value), evaluation.score(), is_best ? " (best)" : "");
}

/// For what is worth trying as a run fails, but must not hide why it did.
template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    log_warning(error.what());
  }
}

}  // namespace

Run::Run(const TrainOptions& options, const Config& config, const OpenedData& data,
         MultiLayerNetwork& network)
    : options_(options),
      config_(config),
      data_(data),
      network_(network),
      store_(options.out, options.resume),
      state_{.setup = setup_of(config, data)} {
  const fs::path checkpoint = store_.files().checkpoint();
  if (fs::exists(checkpoint)) {
    state_ = resume(checkpoint, state_.setup, network);
  } else if (options.resume) {
    log_info(fmt::format("there is no {}, so the run starts afresh", checkpoint.string()));
  }
}

bool Run::complete() {
  if (state_.finished && !has_epochs_left() && !lacks_files()) {
    log_info(fmt::format("the run has finished already, after {}{}", position(),
                         network_.epoch() < config_.training.epochs ? ", by early stopping" : ""));
    history_ = read_history(store_.files());
    store_.publish();
    return true;
  }
  try {
    go_on();
    return true;
  } catch (const StopRequest&) {
    stop();
    return false;
  } catch (const DivergenceError& error) {
    attempt([&] { report(fmt::format("Failed: {}.", error.what())); });
    throw;
  } catch (const InputError&) {
    // Such as an image that has gone. The network is sound, and the run can resume from here.
    if (network_.iteration() > 0) attempt([&] { checkpoint(); });
    throw;
  }
}

bool Run::has_epochs_left() const {
  return network_.epoch() < config_.training.epochs &&
         !state_.standing.is_out_of_patience(config_.training);
}

bool Run::lacks_files() const {
  const RunFiles& files = store_.files();
  return !fs::exists(files.model()) || !fs::exists(files.report()) ||
         (options_.tensorboard && !fs::exists(files.events()));
}

void Run::go_on() {
  if (network_.iteration() > 0) log_info(fmt::format("resuming after {}", position()));
  // First, because opening the journal takes the lines of the earlier end away.
  if (std::exchange(state_.finished, false)) checkpoint();
  store_.open_journal(state_, options_.tensorboard);
  train();
  finish();
}

void Run::train() {
  const TrainingConfig& training = config_.training;
  Engine& engine = engine_of(network_);
  const Index examples = data_.train->size();
  Progress progress(training.epochs, examples,
                    network_.epoch() * examples +
                        std::min(engine.progress().batch * training.batch_size, examples));
  while (has_epochs_left()) {
    throw_if_asked_to_stop();
    train_rest_of_epoch(network_, config_, data_,
                        [&](const IterationReport& step) { after_step(step, progress); });
    end_epoch(progress);
  }
}

void Run::after_step(const IterationReport& report, Progress& progress) {
  store_.journal().record(report);
  progress.add(report);
  const double share =
      static_cast<double>(report.examples) / static_cast<double>(data_.train->size());
  state_.epoch_score += report.score * share;
  throw_if_asked_to_stop();
  const std::optional<Index> every = config_.training.checkpoint_every;
  if (every && network_.iteration() % *every == 0) checkpoint();
}

// Nothing changes until the validation is done, so a run that stops within it repeats only that.
void Run::end_epoch(Progress& progress) {
  const Index epoch = network_.epoch();
  if (data_.validation) evaluate(*data_.validation, "the validation data");
  engine_of(network_).progress().end_epoch();
  state_.last_epoch_score = std::exchange(state_.epoch_score, 0);
  std::string remark;
  if (data_.validation) {
    const Evaluation& result = inspection_->evaluation;
    store_.journal().record("validation", result, epoch, network_.iteration());
    const bool is_best = state_.standing.add(
        {epoch, network_.iteration(), result.score(), find_figure(figures_of(result), "accuracy")},
        config_.training);
    if (is_best) store_.save_best(network_);
    remark = remark_on(result, is_best);
  }
  if (!config_.training.checkpoint_every) checkpoint();
  progress.finish_epoch(epoch, state_.last_epoch_score, remark);
  if (Clock::now() - last_report_ >= report_interval) {
    report(fmt::format("Not finished: this is the run after {}.", position()));
  }
}

void Run::finish() {
  check_last_update();
  state_.logs = store_.journal().sync();
  store_.save_model(network_);
  if (data_.test) {
    evaluate(*data_.test, "the test data");
    store_.journal().record("test", inspection_->evaluation,
                            std::max<Index>(network_.epoch() - 1, 0), network_.iteration());
  } else if (!data_.validation) {
    evaluate(*data_.train, "the training data", most_training_examples);
  } else if (!inspection_) {
    evaluate(*data_.validation, "the validation data");
  }
  std::string status = fmt::format("Finished after {}.", position());
  if (network_.epoch() < config_.training.epochs) {
    status =
        fmt::format("Stopped early after {}: the last {} gained nothing on the validation data.",
                    position(), counted(state_.standing.epochs_without_gain, "epoch"));
    log_info(status);
  }
  report(status);
  store_.finish(network_, state_);
  store_.publish();
}

void Run::stop() {
  checkpoint();
  store_.save_model(network_);
  report(fmt::format("Stopped after {}. It goes on with --resume.", position()));
  log_info(fmt::format("stopped after {}, and saved to {}; add --resume to go on", position(),
                       store_.files().checkpoint().string()));
}

void Run::checkpoint() {
  // A step checks the score before its update, so nothing has looked at these weights yet.
  if (!engine_of(network_).parameters().are_finite()) fail_as_diverged();
  store_.save_checkpoint(network_, state_);
}

void Run::fail_as_diverged() const {
  throw DivergenceError(fmt::format(
      "the score or the weights are not finite after iteration {}; lower the learning rate",
      std::max<Index>(network_.iteration() - 1, 0)));
}

/// No later step checks what the last update did, so this does, before it replaces a good model.
void Run::check_last_update() {
  Engine& engine = engine_of(network_);
  DataSet batch;
  data_.train->training_batches({.batch_size = config_.training.batch_size, .shuffle = false})
      ->next(batch);
  engine.release_memory();
  if (!std::isfinite(network_.score(batch)) || !engine.parameters().are_finite()) {
    fail_as_diverged();
  }
  engine.release_memory();
}

void Run::evaluate(const Examples& examples, std::string description, Index most) {
  Engine& engine = engine_of(network_);
  engine.release_memory();
  inspection_ = inspect_together(network_, data_, examples, most);
  engine.release_memory();
  inspected_ = examples.size() > most ? "a sample of " + description : std::move(description);
}

void Run::report(const std::string& status) {
  const fs::path folder = fs::weakly_canonical(store_.files().folder);
  store_.save_report(
      to_html({.title = fmt::format("{} in {}", fs::path(options_.config).filename().string(),
                                    folder.filename().string()),
               .status = status,
               .config = config_,
               .network = network_,
               .history = store_.journal().history(),
               .best = state_.standing.best,
               .inspection = inspection_ ? &*inspection_ : nullptr,
               .inspected = inspected_}));
  last_report_ = Clock::now();
}

std::string Run::position() const {
  return fmt::format("{} ({})", counted(network_.iteration(), "iteration"),
                     counted(network_.epoch(), "whole epoch"));
}

Json Run::results() {
  const RunFiles& files = store_.files();
  Json json{{"model", files.model().string()},
            {"report", files.report().string()},
            {"finished", state_.finished},
            {"epochs", network_.epoch()},
            {"iterations", network_.iteration()}};
  if (network_.epoch() > 0) json["score"] = state_.last_epoch_score;
  if (const auto& best = state_.standing.best) {
    json["best"] = {
        {"model", files.best().string()}, {"epoch", best->epoch}, {"score", best->score}};
    if (best->accuracy) json["best"]["accuracy"] = *best->accuracy;
  }
  const History& history = history_ ? *history_ : store_.journal().history();
  for (const char* split : {"validation", "test"}) {
    const Figures figures = history.latest(split);
    if (!figures.empty()) json[split] = json_of(figures);
  }
  return json;
}

}  // namespace lamina::cli
