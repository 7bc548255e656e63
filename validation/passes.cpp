#include <algorithm>

#include "nn/config/config_json.hpp"
#include "validation/cases.hpp"
#include "validation/phases.hpp"

namespace lamina::validation {
namespace {

/// Replays the group's recording, unless other trials have left nothing to check.
void replay_once(Group& group, Trial& trial, const Snapshot& state, const PlanKey& key,
                 const DataSet& batch, const std::string& stage, Rounding& rounding) {
  const ReplayOptions options{.stage = stage,
                              .rounding = &rounding,
                              .ledger = &group.ledger(),
                              .scratch = &group.scratch()};
  if (group.credit(trial, key, options)) return;
  replay(group.engine_for(trial, state), key, batch, group.recording(), options, trial);
}

/// Most of a mixed network's time is the reference's, so it runs in one workspace mode for both.
void check_whole_score(Group& group, Trial& trial, const Snapshot& start, const DataSet& batch,
                       double score, Rounding& rounding) {
  Check check{Phase::score, "the score of "};
  for (const Layer& layer : group.graph().layers()) check.subject += trial.tests(layer) ? '1' : '0';
  if (trial.result().algorithms.size() == group.graph().layers().size()) {
    check.subject += name_of(trial.test().workspace);
  }
  if (group.ledger().credit(trial, {&check, 1})) return;
  Engine& engine = group.engine_for(trial, start);
  const double loss =
      engine.run({.batch = batch.size(), .mode = Mode::training, .loss = true}, {batch});
  // One layer's last bits decide which way the next one's operands are rounded.
  const Roundings roundings =
      engine.blueprint().precision == Precision::full ? Roundings::same : Roundings::may_differ;
  const Leeway leeway{roundings, [&] { return rounding.of_score(0, score, roundings); }};
  group.ledger().enter(trial, check,
                       check_score(trial, Phase::score, "the whole network",
                                   loss + engine.parameters().penalty(), score, leeway));
}

void check_training_mode(Group& group, const Snapshot& start, const DataSet& batch) {
  const PlanKey key = PlanKey::to_the_features(batch.size());
  group.record(key, batch);
  group.require_evidence();
  Rounding rounding(group.reference().blueprint(), start, key, batch, group.recording());
  const double score = group.recording().loss + group.reference().parameters().penalty();
  const std::string stage = "training mode";
  group.stage(stage, [&](Trial& trial) {
    if (trial.runs(Phase::forward) || trial.runs(Phase::backward)) {
      replay_once(group, trial, start, PlanKey::training(batch.size()), batch, stage, rounding);
    }
    // Training never needs the gradient of the features, so this is another plan.
    const auto tests_a_reader = [&](const Layer& layer) {
      return trial.tests(layer) && std::ranges::count(layer.inputs, network_input) > 0;
    };
    if (trial.runs(Phase::backward) &&
        std::ranges::any_of(group.graph().layers(), tests_a_reader)) {
      replay_once(group, trial, start, key, batch, stage, rounding);
    }
    if (trial.runs(Phase::score)) check_whole_score(group, trial, start, batch, score, rounding);
  });
}

/// Prediction has no labels, and evaluation has. Their plans differ in the last layer's helper.
void check_inference(Group& group, const Snapshot& start, const DataSet& batch) {
  const PlanKey prediction{.batch = batch.size()};
  const PlanKey evaluation{.batch = batch.size(), .loss = true};
  group.record(evaluation, batch);
  // Running statistics may leave values far larger than the batch's own do.
  if (group.reference().blueprint().precision == Precision::float16) group.require_range();
  Rounding rounding(group.reference().blueprint(), start, evaluation, batch, group.recording());
  group.stage("inference mode", [&](Trial& trial) {
    if (!trial.runs(Phase::forward)) return;
    replay_once(group, trial, start, prediction, batch, "inference mode", rounding);
    if (!trial.tests(group.graph().layers().back())) return;
    replay_once(group, trial, start, evaluation, batch, "inference mode, with labels", rounding);
  });
}

void check_integers(Group& group, const Layer& layer) {
  const auto tests_it = [&](const Trial* trial) {
    return trial->tests(layer) && trial->runs(Phase::backward);
  };
  if (std::ranges::none_of(group.trials(), tests_it)) return;
  const auto [network, batch] = integer_case(group.graph(), layer);
  const Blueprint& usual = group.reference().blueprint();
  Engine reference(reference_blueprint(network, usual.threads, usual.precision));
  reference.parameters().initialise(network.seed);
  const Snapshot start(reference);
  const PlanKey key = PlanKey::to_the_features(batch.size());
  const Recording recording = record(reference, key, batch, group.storage());
  if (!is_in_range(recording)) return;  // a user's layer may divide by its input
  Ledger ledger;
  const ReplayOptions options{.stage = "small integers, for ties and zeros",
                              .ledger = &ledger,
                              .in_own_workspace = false,
                              .scratch = &group.scratch()};
  for (Trial* trial : group.trials()) {
    if (!tests_it(trial)) continue;
    replay(*start.restore(trial->blueprint_for(network, layer.config.type())), key, batch,
           recording, options, *trial);
  }
}

}  // namespace

void check_passes(Group& group, const Snapshot& start, const DataSet& batch) {
  check_training_mode(group, start, batch);
  if (group.any_runs(Phase::forward)) check_inference(group, start, batch);
  for (const Layer& layer : group.graph().layers()) {
    // A layer with several inputs only moves or adds values, so it has no ties.
    if (layer.parameters.empty() && layer.inputs.size() == 1 && !layer.loss) {
      check_integers(group, layer);
    }
  }
}

}  // namespace lamina::validation
