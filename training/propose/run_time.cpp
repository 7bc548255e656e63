#include "training/propose/run_time.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/network.hpp>
#include "core/arithmetic.hpp"
#include "core/interruption.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "core/timing.hpp"
#include "nn/model/frozen_body.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina::training {
namespace {

/// The first call plans and allocates, which counts for little only beside a slow one.
template <class Action>
double seconds_of(const Action& action, double budget_ms) {
  const Stopwatch first;
  action();
  if (const double ms = first.milliseconds(); ms > 2000) return ms / 1000;
  allow_interruption();
  return statistics_of(time_calls(1, budget_ms, action)).median / 1000;
}

/// The seconds that one example takes.
class Pace {
 public:
  Pace(const Config& config, Index examples)
      : network_(unfrozen_if_it_will_be(config), config.runtime) {
    const Graph& graph = engine_of(network_).graph();
    const Index count = std::min(config.training.batch_size, examples);
    Random random(0);
    batch_ = {random_features(graph, count, random), random_labels(graph, count, random)};
    network_.set_learning_rate(rate_for_timing);
  }

  [[nodiscard]] double training(double budget_ms) {
    return seconds_of([&] { network_.fit(batch_); }, budget_ms) / batch_size();
  }
  [[nodiscard]] double inference(double budget_ms) const {
    return seconds_of([&] { (void)network_.output(batch_.features); }, budget_ms) / batch_size();
  }

 private:
  static NetworkConfig unfrozen_if_it_will_be(const Config& config) {
    return config.training.unfreeze ? unfrozen(config.network, rate_for_timing) : config.network;
  }
  [[nodiscard]] double batch_size() const { return static_cast<double>(batch_.size()); }

  MultiLayerNetwork network_;
  DataSet batch_;
};

/// The share of the images that each epoch must decode again.
double uncached_share(const Config& config, double images) {
  const ImageOptions& options = config.data.images;
  const double bytes =
      images * static_cast<double>(config.network.input.elements() * options.bit_depth) / 8;
  return std::max(1 - std::ldexp(static_cast<double>(options.cache_mib), 20) / bytes, 0.0);
}

std::string duration_text(double seconds) {
  if (seconds < 100) return counted(std::max<Index>(std::llround(seconds), 1), "second");
  if (seconds < 6000) return fmt::format("{:.2g} minutes", std::min(seconds / 60, 99.0));
  return fmt::format("{:.1f} hours", seconds / 3600);
}

/// Of the stage that takes the time.
Index epochs_of(const TrainingConfig& training) {
  return training.unfreeze ? training.unfreeze->epochs : training.epochs;
}

void set_epochs(Draft& draft, Index epochs, Index batch_size) {
  const bool has_two_stages = draft.training.contains("unfreeze");
  Json& stage = has_two_stages ? draft.training["unfreeze"] : draft.training;
  stage["epochs"] = epochs;
  Json& schedule = (has_two_stages ? stage : draft.network["updater"])["learning_rate"];
  const Index batches = ceil_div(draft.workload.training, batch_size);
  // A schedule by epoch would hardly fall in a run of one or two.
  schedule.update({{"unit", "iteration"}, {"warmup_iterations", warmup_for(batches, epochs)}});
}

void fit_epochs(Draft& draft, const RunTime& time, double minutes, const TrainingConfig& training) {
  if (const double least = time.once + time.epoch; least > 60 * minutes) {
    throw InputError(fmt::format(
        "the budget is too short: one epoch would take about {} on this machine, with the reading "
        "of the data; give it at least {} minutes",
        duration_text(least), rounded(1.25 * least / 60)));
  }
  if (time.epoch == 0) return;
  const double affordable = (60 * minutes - time.once) / time.epoch;
  const Index most = std::max(draft.workload.most_epochs, epochs_of(training));
  set_epochs(draft, static_cast<Index>(std::clamp(affordable, 1.0, static_cast<double>(most))),
             training.batch_size);
  if (affordable > 1.5 * static_cast<double>(most)) {
    draft.lines.emplace_back("the budget is not used up, because more epochs would gain little");
  }
}

void report(Draft& draft, const RunTime& time, const TrainingConfig& training) {
  const Index epochs = epochs_of(training);
  const double seconds = time.once + time.epoch * static_cast<double>(epochs);
  draft.findings["expected_seconds"] = rounded(seconds);
  draft.lines.push_back(
      fmt::format("time: {} {} for {} on this machine, with {}; for another budget, set minutes",
                  training.early_stopping ? "up to about" : "about", duration_text(seconds),
                  counted(epochs, "epoch"), counted(time.threads, "thread")));
}

}  // namespace

RunTime time_run(const Draft& draft, const ProposeOptions& options) {
  Config config = draft.to_config(options);
  if (!config.runtime.threads) config.runtime.threads = options.threads;
  const Workload& work = draft.workload;
  const auto training = static_cast<double>(work.training);
  const auto validation = static_cast<double>(work.validation);
  const auto test = static_cast<double>(work.test);
  const double all = training + validation + test;
  Pace pace(config, work.training);
  const double inference = pace.inference(30);
  RunTime time{.once = work.reading_seconds + (validation + test) * inference,
               .threads = thread_count(config.runtime.threads)};
  if (config.training.frozen_cache_mib > 0) {
    time.once += (training + validation) * inference;
    if (!config.training.unfreeze) return time;
  }
  // A fraction of a second tells little of a long run, on a machine whose speed wanders.
  const double epoch_ms = 3000 * training * inference;
  const double epoch = training * pace.training(std::clamp(epoch_ms / 10, 30.0, 1500.0)) +
                       validation * inference + work.reading_seconds * uncached_share(config, all);
  time.epoch = epoch * static_cast<double>(config.training.members);
  return time;
}

void check_minutes(const ProposeOptions& options) {
  if (!options.minutes) return;
  if (!(*options.minutes > 0) || std::isinf(*options.minutes)) {
    throw InputError(fmt::format(
        "a budget of {} minutes is none; give a number above 0, such as 10", *options.minutes));
  }
  for (const std::string& setting : options.overrides) {
    if (!setting.starts_with("training.epochs") && !setting.starts_with("training.unfreeze"))
      continue;
    throw InputError(
        fmt::format("a budget of minutes chooses the epochs, and so does {}; leave one out",
                    printable(setting)));
  }
}

void add_run_time(Draft& draft, const ProposeOptions& options) {
  if (!options.minutes && !draft.workload.is_long) return;
  const TrainingConfig training = draft.to_config(options).training;
  RunTime time;
  try {
    time = time_run(draft, options);
  } catch (const Error& error) {
    // The config may be meant for another machine, with a GPU or more memory.
    if (options.minutes) throw;
    draft.lines.push_back(
        fmt::format("time: unknown, because it cannot run here: {}", error.what()));
    return;
  }
  if (options.minutes) fit_epochs(draft, time, *options.minutes, training);
  report(draft, time, draft.to_config(options).training);
}

}  // namespace lamina::training
