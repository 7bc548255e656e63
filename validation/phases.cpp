#include "validation/phases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <lamina/error.hpp>
#include "core/random.hpp"
#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "nn/runtime/solver.hpp"
#include "validation/cases.hpp"
#include "validation/replay.hpp"
#include "validation/scales.hpp"
#include "validation/snapshot.hpp"

namespace lamina::validation {
namespace {

constexpr int repeated_runs = 3;
/// Once the score has grown by this much, two correct runs drift apart.
constexpr double explosion = 10;

/// One step of the reference's training.
struct ReferenceStep {
  Snapshot after;
  double score;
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

/// The layer to name when a whole network's score is off, and none of its steps was.
std::span<const Layer> last_under_test(const Trial& trial) {
  const auto layers = trial.blueprint().graph.layers();
  std::size_t index = layers.size() - 1;
  while (!trial.tests(layers[index])) --index;
  return layers.subspan(index, 1);
}

void check_score(Trial& trial, Phase phase, const std::string& stage, double actual,
                 double expected, const std::function<Exact()>& exact = {}) {
  trial.check({phase, stage, last_under_test(trial)}, "score", TensorView({}, &actual),
              TensorView({}, &expected), loss_scale(std::abs(expected)), exact);
}

/// Compares the layers under test or, with `everywhere`, all.
void check_state(Trial& trial, const std::string& stage, const Engine& engine,
                 const Snapshot& expected, bool everywhere) {
  const Parameters& parameters = engine.parameters();
  for (const Parameters::Entry& entry : parameters.entries()) {
    const auto layer = engine.graph().layers().subspan(entry.layer, 1);
    const bool is_tested = trial.tests(layer.front());
    if (!is_tested && !everywhere) continue;
    const auto check = [&](const std::string& name, const Tensor& actual) {
      trial.check({Phase::training, stage, is_tested ? layer : last_under_test(trial)}, name,
                  actual, expected.tensors.at(name), expected.scales.at(name));
    };
    check(entry.name, parameters.value(entry));
    if (entry.role != Parameters::Role::trained) continue;
    for (std::size_t slot = 0; slot < parameters.state_names().size(); ++slot) {
      check(state_name(entry, parameters.state_names()[slot]), parameters.state(entry, slot));
    }
  }
}

class PhaseRunner {
 public:
  PhaseRunner(const Engine& network, std::vector<Trial*> trials, const ValidationOptions& options,
              std::vector<std::string>& notes)
      : trials_(std::move(trials)),
        options_(options),
        notes_(notes),
        reference_(Snapshot(network).restore(
            Blueprint(network.graph().config(), {Helpers::reference, {}, {}, options.threads}))),
        graph_(reference_->graph()),
        precision_(precision_of(graph_.dtype())) {}

  void run() {
    const TestCase& shared = trials_.front()->test();
    if (shared.train_first) train_first(shared);
    const Snapshot start(*reference_);
    if (any_runs(Phase::forward) || any_runs(Phase::score) || any_runs(Phase::backward)) {
      const auto batch = batch_of(shared, graph_);
      reference_->check(*batch);
      check_one_pass(start, *batch);
      if (any_runs(Phase::forward)) check_inference(start, *batch);
      if (any_runs(Phase::backward)) check_integers();
    }
    if (any_runs(Phase::training)) check_training(start, training_batches_of(shared, graph_));
  }

 private:
  [[nodiscard]] bool any_runs(Phase phase) const {
    return std::ranges::any_of(trials_, [&](const Trial* trial) { return trial->runs(phase); });
  }

  /// Calls `body(trial)` for each trial, as one of the stages that progress counts.
  template <class Body>
  void stage(std::string_view name, const Body& body) {
    constexpr double stages = 3 + training_steps;
    for (std::size_t i = 0; i < trials_.size(); ++i) {
      if (options_.on_progress) {
        const double part = static_cast<double>(i) / static_cast<double>(trials_.size());
        options_.on_progress(fmt::format("{}: {}", name, trials_[i]->test().name),
                             (stages_done_ + part) / stages);
      }
      body(*trials_[i]);
    }
    ++stages_done_;
  }

  void train_first(const TestCase& test) {
    Solver solver(*reference_);
    if (test.training) {
      test.training->reset(0);
      for (DataSet batch; test.training->next(batch);) solver.step(batch);
    } else {
      for (const DataSet& batch : training_batches_of(test, graph_)) solver.step(batch);
    }
  }

  [[nodiscard]] bool is_in_range(const Recording& recording) const {
    return recording.largest_value <= precision_.largest_value && std::isfinite(recording.loss);
  }

  /// Throws unless the recording could show a fault in each trial.
  void require_evidence(const Recording& recording) const {
    if (!is_in_range(recording)) {
      throw InputError(
          "the reference itself gives NaN, infinity or values too large to compare; look for them "
          "in the data and the weights");
    }
    std::vector<bool> is_alive;
    for (const Layer& layer : graph_.layers()) {
      // A loss is judged by its input. Its output would mislead, since the softmax of zeros is not
      // zero, and that of a confident prediction nearly is.
      const Index source = layer.loss ? layer.inputs.front() : layer.index;
      is_alive.push_back(!is_nearly_all_zero(
          source == network_input ? recording.features : recording.layers[source].output.values));
    }
    for (const Trial* trial : trials_) {
      const auto is_evidence = [&](const Layer& l) { return trial->tests(l) && is_alive[l.index]; };
      if (std::ranges::any_of(graph_.layers(), is_evidence)) continue;
      throw InputError(fmt::format(
          "{}: its values are nearly all zero, which proves nothing; use other data or weights",
          place_of(last_under_test(*trial).front())));
    }
    for (const Layer& layer : graph_.layers()) {
      if (is_alive[layer.index]) continue;
      note(place_of(layer) + " is nearly all zero here, so its comparison proves little.");
    }
  }

  void note(const std::string& text) const {
    if (std::ranges::find(notes_, text) == notes_.end()) notes_.push_back(text);
  }

  void check_one_pass(const Snapshot& start, const DataSet& batch) {
    const PlanKey key = PlanKey::to_the_features(batch.size());
    const Recording recording = record(*reference_, key, batch);
    require_evidence(recording);
    Rounding rounding(reference_->blueprint(), start, key, batch, recording);
    const double score = recording.loss + reference_->parameters().penalty();
    stage("training mode", [&](Trial& trial) {
      const auto engine = start.restore(trial.blueprint());
      const ReplayOptions options{.stage = "training mode", .rounding = &rounding};
      if (trial.runs(Phase::forward) || trial.runs(Phase::backward)) {
        replay(*engine, PlanKey::training(batch.size()), batch, recording, options, trial);
      }
      // Training never needs the gradient of the features, so this is another plan.
      const auto tests_a_reader = [&](const Layer& layer) {
        return trial.tests(layer) && std::ranges::count(layer.inputs, network_input) > 0;
      };
      if (trial.runs(Phase::backward) && std::ranges::any_of(graph_.layers(), tests_a_reader)) {
        replay(*engine, key, batch, recording, options, trial);
      }
      if (!trial.runs(Phase::score)) return;
      const double loss =
          engine->run({.batch = batch.size(), .mode = Mode::training, .loss = true}, {batch});
      check_score(trial, Phase::score, "the whole network", loss + engine->parameters().penalty(),
                  score, [&] { return rounding.of_score(0, score); });
    });
  }

  /// Prediction has no labels, and evaluation has. Their plans differ in the last layer's helper.
  void check_inference(const Snapshot& start, const DataSet& batch) {
    const PlanKey prediction{.batch = batch.size()};
    const PlanKey evaluation{.batch = batch.size(), .loss = true};
    const Recording recording = record(*reference_, evaluation, batch);
    Rounding rounding(reference_->blueprint(), start, evaluation, batch, recording);
    stage("inference mode", [&](Trial& trial) {
      if (!trial.runs(Phase::forward)) return;
      const auto engine = start.restore(trial.blueprint());
      replay(*engine, prediction, batch, recording,
             {.stage = "inference mode", .rounding = &rounding}, trial);
      if (!trial.tests(graph_.layers().back())) return;
      replay(*engine, evaluation, batch, recording,
             {.stage = "inference mode, with labels", .rounding = &rounding}, trial);
    });
  }

  void check_integers() {
    for (const Layer& layer : graph_.layers()) {
      // A layer with several inputs only moves or adds values, so it has no ties.
      if (!layer.parameters.empty() || layer.inputs.size() > 1 || layer.loss) continue;
      const auto tests_it = [&](const Trial* trial) { return trial->tests(layer); };
      if (std::ranges::none_of(trials_, tests_it)) continue;
      const auto [network, batch] = integer_case(graph_, layer);
      Engine reference(Blueprint(network, {Helpers::reference, {}, {}, options_.threads}));
      reference.parameters().initialise(network.seed);
      const Snapshot start(reference);
      const PlanKey key = PlanKey::to_the_features(batch.size());
      const Recording recording = record(reference, key, batch);
      if (!is_in_range(recording)) continue;  // a user's layer may divide by its input
      for (Trial* trial : trials_) {
        if (!trial->tests(layer) || !trial->runs(Phase::backward)) continue;
        replay(*start.restore(trial->blueprint_for(network, layer.config.type())), key, batch,
               recording, {.stage = "small integers, for ties and zeros"}, *trial);
      }
    }
  }

  void check_training(const Snapshot& start, const std::vector<DataSet>& batches) {
    std::vector<ReferenceStep> steady_steps;
    bool is_steady = graph_.dtype() == DType::float64;
    if (!is_steady) note("In float32, every training step starts from the reference's state.");
    double first_score = 0;
    for (Index step = 0; step < training_steps; ++step) {
      reference_->check(batches[step]);
      const auto [recording, was_rewound] = record_step(start, batches[step], step);
      const Snapshot before(*reference_);
      const double score = Solver(*reference_).finish_step(batches[step], recording.loss).score;
      ReferenceStep expected{Snapshot(*reference_), score};
      check_step(step, batches[step], before, recording, expected);

      if (step == 0) first_score = score;
      if (is_steady && (was_rewound || score > explosion * first_score)) {
        is_steady = false;
        note(
            fmt::format("The reference's score exploded at step {} (from {:.3g} to over ten times "
                        "that), so from there on each step starts from the reference's state.",
                        step, first_score));
      }
      if (is_steady) steady_steps.push_back(std::move(expected));
    }
    const std::size_t stable = count_stable_steps(start, batches, steady_steps);
    stage("free-running training", [&](Trial& trial) {
      run_freely(trial, start, batches, std::span(steady_steps).first(stable));
    });
  }

  /// Training can magnify rounding while its score stays sane, as batch norm does on tiny batches.
  /// So the reference runs once more from weights that differ in their last bits, and only the
  /// steps on which it stays far inside the limit can judge a helper.
  [[nodiscard]] std::size_t count_stable_steps(Snapshot start, const std::vector<DataSet>& batches,
                                               std::span<const ReferenceStep> steps) const {
    if (steps.empty()) return 0;
    Random random(0);
    for (auto& item : start.tensors) {
      for (double& value : item.second.values<double>()) {
        value *= 1 + 1e-15 * (random.uniform() - 0.5);
      }
    }
    Trial twin({.limit = precision_.limit / 100}, reference_backend(), graph_.config(),
               options_.threads);
    const std::size_t stable = run_freely(twin, start, batches, steps);
    if (stable < steps.size()) {
      note(
          fmt::format("This training magnifies rounding, so from step {} on each step starts from "
                      "the reference's state.",
                      stable));
    }
    return stable;
  }

  /// If training has taken the reference past what its precision can compare, it goes back to its
  /// first weights, and keeps its updater's state. The flag says so.
  std::pair<Recording, bool> record_step(const Snapshot& start, const DataSet& batch, Index step) {
    const PlanKey key = PlanKey::training(batch.size());
    Recording recording = record(*reference_, key, batch);
    if (step == 0) require_evidence(recording);
    if (step == 0 || (is_in_range(recording) && recording.loss <= precision_.largest_score)) {
      return {std::move(recording), false};
    }
    note(
        "Training took the reference past what its precision can compare, so such steps start from "
        "the first weights again.");
    for (const Parameters::Entry& entry : reference_->parameters().entries()) {
      reference_->parameters().set_value(entry, start.tensors.at(entry.name));
    }
    recording = record(*reference_, key, batch);
    require_evidence(recording);
    return {std::move(recording), true};
  }

  void check_step(Index step, const DataSet& batch, const Snapshot& before,
                  const Recording& recording, const ReferenceStep& expected) {
    const PlanKey key = PlanKey::training(batch.size());
    Rounding rounding(reference_->blueprint(), before, key, batch, recording);
    const ReplayOptions options{.forward_phase = Phase::training,
                                .backward_phase = Phase::training,
                                .stage = fmt::format("step {}", step),
                                .runs = repeated_runs,
                                .check_conversions = step == 0,
                                .rounding = &rounding};
    stage(fmt::format("training step {} of {}", step + 1, training_steps), [&](Trial& trial) {
      if (!trial.runs(Phase::training)) return;
      const auto engine = before.restore(trial.blueprint());
      const double loss = replay(*engine, key, batch, recording, options, trial);
      check_score(trial, Phase::training, options.stage,
                  score_or_nan([&] { return Solver(*engine).finish_step(batch, loss); }),
                  expected.score,
                  [&] { return rounding.of_score(graph_.layers().back().index, expected.score); });
      check_state(trial, options.stage, *engine, expected.after, /*everywhere=*/false);
    });
  }

  /// Trains exactly as `fit` does, with nothing replaced. Returns how many steps agreed.
  static std::size_t run_freely(Trial& trial, const Snapshot& start,
                                const std::vector<DataSet>& batches,
                                std::span<const ReferenceStep> expected) {
    if (!trial.runs(Phase::training) || expected.empty()) return 0;
    const auto engine = start.restore(trial.blueprint());
    Solver solver(*engine);
    for (std::size_t step = 0; step < expected.size(); ++step) {
      const std::string stage = fmt::format("free-running step {}", step);
      check_score(trial, Phase::training, stage,
                  score_or_nan([&] { return solver.step(batches[step]); }), expected[step].score);
      check_state(trial, stage, *engine, expected[step].after, /*everywhere=*/true);
      if (!trial.result().phases.at(Phase::training).passed) return step;
    }
    return expected.size();
  }

  std::vector<Trial*> trials_;
  const ValidationOptions& options_;
  std::vector<std::string>& notes_;
  std::unique_ptr<Engine> reference_;
  const Graph& graph_;
  Precision precision_;
  double stages_done_ = 0;
};

}  // namespace

void run_phases(const Engine& network, std::vector<Trial*> trials, const ValidationOptions& options,
                std::vector<std::string>& notes) {
  PhaseRunner(network, std::move(trials), options, notes).run();
}

}  // namespace lamina::validation
