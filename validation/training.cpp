#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <lamina/error.hpp>
#include "core/random.hpp"
#include "nn/model/weights.hpp"
#include "nn/runtime/solver.hpp"
#include "validation/parts.hpp"
#include "validation/phases.hpp"

namespace lamina::validation {
namespace {

constexpr int repeated_runs = 3;
/// The workspace modes take turns of this many steps. The first step of a turn repeats its calls.
constexpr Index steps_per_turn = 3;
/// Once the score has grown by this much, two correct runs drift apart.
constexpr double explosion = 10;

/// One step of the reference's training.
struct ReferenceStep {
  Snapshot after;
  double score = 0;
};

/// The score of the step that `train` takes, or NaN if it diverges.
template <class Train>
double score_or_nan(const Train& train) {
  try {
    return train().score;
  } catch (const DivergenceError&) {
    return std::numeric_limits<double>::quiet_NaN();
  }
}

Check update_of(const Layer& layer) {
  return {Phase::training, fmt::format("the update of {}", layer.index)};
}

class TrainingPhase {
 public:
  TrainingPhase(Group& group, const Snapshot& start, const std::vector<DataSet>& batches)
      : group_(group),
        reference_(group.reference()),
        layers_(group.graph().layers()),
        tolerance_(tolerance_of(group.graph().dtype())),
        start_(start),
        batches_(batches),
        before_(start),
        expected_{start} {}

  void run() {
    std::vector<ReferenceStep> steady_steps;
    bool is_steady = group_.graph().dtype() == DType::float64;
    if (!is_steady) {
      group_.note("In float32, every training step starts from the reference's state.");
    }
    double first_score = 0;
    for (Index step = 0; step < std::ssize(batches_); ++step) {
      const std::vector<Part> parts = parts_until_update(step);
      const bool was_rewound = take_reference_step(step, parts);
      check_step(step, parts.back());
      if (is_steady && parts.back().key.state_steps > 0) take_all_parts(step);

      if (step == 0) first_score = expected_.score;
      if (is_steady && (was_rewound || std::isnan(expected_.score) ||
                        expected_.score > explosion * first_score)) {
        is_steady = false;
        group_.note(
            fmt::format("The reference's score exploded at step {} (from {:.3g} to over ten times "
                        "that), so from there on each step starts from the reference's state.",
                        step, first_score));
      }
      if (is_steady) steady_steps.push_back(expected_);
      std::swap(before_, expected_.after);
    }
    check_free_running(std::span(steady_steps).first(count_stable_steps(steady_steps)));
  }

 private:
  /// With truncated backpropagation a step has several updates, of which the first is replayed.
  [[nodiscard]] std::vector<Part> parts_until_update(Index step) const {
    std::vector<Part> parts = training_parts(reference_, batches_[step]);
    const auto update = std::ranges::find_if(parts, [](const Part& p) { return p.key.backward; });
    parts.erase(update + 1, parts.end());
    return parts;
  }

  void record_parts(std::span<const Part> parts) {
    group_.record(parts.front().key, parts.front().batch);
    for (std::size_t i = 1; i < parts.size(); ++i) {
      group_.record_after(parts[i - 1], parts[i].key, parts[i].batch);
    }
  }

  /// Takes the step again with all of its updates, as free-running training will.
  void take_all_parts(Index step) {
    before_.restore(reference_);
    expected_.score = score_or_nan([&] { return Solver(reference_).step(batches_[step]); });
    expected_.after.retake(reference_);
  }

  /// If training has taken the reference past what its precision can compare, it first goes back to
  /// its first weights, keeps its updater's state, and returns true.
  bool take_reference_step(Index step, std::span<const Part> parts) {
    const DataSet& batch = parts.back().batch;
    const Recording& recording = group_.recording();
    record_parts(parts);
    const bool rewinds =
        step > 0 && !(is_in_range(recording) && recording.loss <= tolerance_.largest_score);
    if (rewinds) {
      group_.note(
          "Training took the reference past what its precision can compare, so such steps start "
          "from the first weights again.");
      for (const Parameters::Entry& entry : reference_.parameters().entries()) {
        reference_.parameters().set_value(entry, start_.tensors.at(entry.name));
      }
      record_parts(parts);
      before_.retake(reference_);
    }
    if (step == 0 || rewinds) group_.require_evidence();
    before_.progress = reference_.progress();  // for the recording's loss scale
    expected_.score = Solver(reference_).finish_step(batch, recording.loss).score;
    expected_.after.retake(reference_);
    return rewinds;
  }

  void check_step(Index step, const Part& part) {
    const DataSet& batch = part.batch;
    const PlanKey& key = part.key;
    Rounding rounding(reference_.blueprint(), before_, key, batch, group_.recording());
    ReplayOptions options{.forward_phase = Phase::training,
                          .backward_phase = Phase::training,
                          .stage = fmt::format("step {}", step),
                          .runs = step % steps_per_turn == 0 ? repeated_runs : 1,
                          .rounding = &rounding,
                          .ledger = &group_.ledger(),
                          .in_own_workspace = false,
                          .leaves_gradients = true,
                          .scratch = &group_.scratch()};
    const auto check = [&](Trial& trial) {
      if (!trial.runs(Phase::training)) return;
      options.check_conversions = step == 0 && !trial.runs(Phase::backward);
      if (group_.credit(trial, key, options, updates_of(trial))) return;
      Engine& engine = group_.engine_for(trial, before_);
      const double loss = replay(engine, key, batch, group_.recording(), options, trial);
      const double score = score_or_nan([&] { return Solver(engine).finish_step(batch, loss); });
      check_update(trial, engine, score, options.stage, rounding);
    };
    group_.stage(fmt::format("training step {} of {}", step + 1, batches_.size()), check,
                 step / steps_per_turn % 2 == 0 ? WorkspaceMode::enabled : WorkspaceMode::none);
  }

  [[nodiscard]] std::vector<Check> updates_of(const Trial& trial) const {
    std::vector<Check> checks;
    for (const Layer& layer : layers_) {
      if (trial.tests(layer)) checks.push_back(update_of(layer));
    }
    return checks;
  }

  void check_update(Trial& trial, const Engine& engine, double score, const std::string& stage,
                    Rounding& rounding) {
    const Roundings roundings =
        group_.storage() == Storage::full ? Roundings::same : Roundings::may_differ;
    const Index last = layers_.back().index;
    const Verdict of_score =
        check_score(trial, Phase::training, stage, score, expected_.score,
                    rounding.leeway_of_score(last, expected_.score, roundings));
    for (const Layer& layer : layers_) {
      if (!trial.tests(layer)) continue;
      Verdict verdict =
          check_state(trial, {Phase::training, stage, {&layer, 1}}, engine, layer, expected_.after);
      // The score holds the last layer's loss, and any layer's penalty.
      if (layer.index == last || !of_score.passed) verdict.add(of_score);
      group_.ledger().enter(trial, update_of(layer), verdict);
    }
  }

  /// Compares one layer's parameters and their updater's state.
  Verdict check_state(Trial& trial, const Site& site, const Engine& engine, const Layer& layer,
                      const Snapshot& expected) {
    const Parameters& parameters = engine.parameters();
    Verdict verdict;
    const auto check = [&](const std::string& name, const TensorSource& source) {
      Tensor& actual = group_.scratch().actual;
      read_into(actual, source);
      verdict.add(
          trial.check(site, name, actual, expected.tensors.at(name), expected.scales.at(name)));
    };
    for (const Parameters::Entry& entry : parameters.entries_of(layer.index)) {
      check(entry.name, parameters.value_source(entry));
      // There is none after a first step that diverged, which the score or the values have shown.
      if (entry.role != Parameters::Role::trained || !parameters.has_state()) continue;
      for (std::size_t slot = 0; slot < parameters.state_names().size(); ++slot) {
        check(state_name(entry, parameters.state_names()[slot]),
              parameters.state_source(entry, slot));
      }
    }
    return verdict;
  }

  /// Training can magnify rounding while its score stays sane, as batch norm does on tiny batches.
  /// So the reference runs once more from weights that differ in their last bits, and only the
  /// steps on which it stays far inside the limit can judge a helper.
  [[nodiscard]] std::size_t count_stable_steps(std::span<const ReferenceStep> steps) {
    if (steps.empty()) return 0;
    Snapshot nudged = start_;
    Random random(0);
    for (auto& item : nudged.tensors) {
      for (double& value : item.second.values<double>()) {
        value *= 1 + 1e-15 * (random.uniform() - 0.5);
      }
    }
    nudged.restore(reference_);
    Trial twin({.limit = tolerance_.limit / 100}, reference_backend(), group_.graph().config(),
               {.threads = reference_.blueprint().threads});
    const std::size_t stable = run_freely(twin, reference_, steps);
    if (stable < steps.size()) {
      group_.note(
          fmt::format("This training magnifies rounding, so from step {} on each step starts from "
                      "the reference's state.",
                      stable));
    }
    return stable;
  }

  /// A trial need not run if all of its steps have passed in the runs of others.
  void check_free_running(std::span<const ReferenceStep> expected) {
    const PlanKey key = parts_until_update(0).back().key;
    const ReplayOptions options{.forward_phase = Phase::training,
                                .backward_phase = Phase::training,
                                .check_conversions = false};
    group_.ledger().clear();
    group_.stage("free-running training", [&](Trial& trial) {
      if (!trial.runs(Phase::training) || expected.empty()) return;
      if (group_.credit(trial, key, options)) return;
      Engine& engine = group_.engine_for(trial, start_);
      if (run_freely(trial, engine, expected) < expected.size()) return;
      for (const Check& check : checks_of(*engine.plan(key), options, trial)) {
        group_.ledger().enter(trial, check, {});
      }
    });
  }

  /// Trains exactly as `fit` does, with nothing replaced. Returns how many steps agreed.
  std::size_t run_freely(Trial& trial, Engine& engine, std::span<const ReferenceStep> expected) {
    Solver solver(engine);
    for (std::size_t step = 0; step < expected.size(); ++step) {
      const std::string stage = fmt::format("free-running step {}", step);
      check_score(trial, Phase::training, stage,
                  score_or_nan([&] { return solver.step(batches_[step]); }), expected[step].score);
      for (const Layer& layer : layers_) {
        const Site site{
            .phase = Phase::training,
            .stage = stage,
            .layers = trial.tests(layer) ? std::span(&layer, 1) : last_under_test(trial),
            .is_whole_network = true};
        check_state(trial, site, engine, layer, expected[step].after);
      }
      if (!trial.result().phases.at(Phase::training).passed) return step;
    }
    return expected.size();
  }

  Group& group_;
  Engine& reference_;
  std::span<const Layer> layers_;
  Tolerance tolerance_;
  const Snapshot& start_;
  const std::vector<DataSet>& batches_;
  /// The reference's states around the step that is being checked.
  Snapshot before_;
  ReferenceStep expected_;
};

}  // namespace

void check_training(Group& group, const Snapshot& start, const std::vector<DataSet>& batches) {
  TrainingPhase(group, start, batches).run();
}

}  // namespace lamina::validation
