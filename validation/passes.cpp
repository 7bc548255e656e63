#include <fmt/core.h>

#include <algorithm>

#include "nn/config/config_json.hpp"
#include "nn/runtime/sequences.hpp"
#include "validation/parts.hpp"
#include "validation/phases.hpp"
#include "validation/random_lengths.hpp"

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
void check_whole_score(Group& group, Trial& trial, const Snapshot& start, const Part& part,
                       const std::string& words, Rounding& rounding) {
  Check check{Phase::score, "the score of "};
  for (const Layer& layer : group.graph().layers()) check.subject += trial.tests(layer) ? '1' : '0';
  if (trial.result().algorithms.size() == group.graph().layers().size()) {
    check.subject += name_of(trial.test().workspace);
  }
  if (group.ledger().credit(trial, {&check, 1})) return;
  Engine& engine = group.engine_for(trial, start);
  PlanKey key = part.key;
  key.backward = false;
  const double loss = run_after_earlier_parts(engine, group.recording(), key, {part.batch});
  const double score = group.recording().loss + group.reference().parameters().penalty();
  // One layer's last bits decide which way the next one's operands are rounded.
  const Roundings roundings =
      engine.blueprint().precision == Precision::full ? Roundings::same : Roundings::may_differ;
  const Leeway leeway = rounding.leeway_of_score(0, score, roundings);
  group.ledger().enter(trial, check,
                       check_score(trial, Phase::score, "the whole network" + words,
                                   loss + engine.parameters().penalty(), score, leeway));
}

/// `key` is the recording's, which goes on to the features.
void check_training_part(Group& group, const Snapshot& start, const Part& part, const PlanKey& key,
                         const std::string& words) {
  Rounding rounding(group.reference().blueprint(), start, key, part.batch, group.recording());
  const std::string stage = "training mode" + words;
  group.stage(stage, [&](Trial& trial) {
    if (trial.runs(Phase::forward) || trial.runs(Phase::backward)) {
      replay_once(group, trial, start, part.key, part.batch, stage, rounding);
    }
    // Training never needs the gradient of the features, so this is another plan.
    const auto tests_a_reader = [&](const Layer& layer) {
      return trial.tests(layer) && std::ranges::count(layer.inputs, network_input) > 0;
    };
    if (key.feature_gradient && trial.runs(Phase::backward) &&
        std::ranges::any_of(group.graph().layers(), tests_a_reader)) {
      replay_once(group, trial, start, key, part.batch, stage, rounding);
    }
    if (key.loss && trial.runs(Phase::score)) {
      check_whole_score(group, trial, start, part, words, rounding);
    }
  });
}

/// The parts of truncated backpropagation all have the same parameters here.
void check_training_mode(Group& group, const Snapshot& start, const BatchVariant& variant,
                         double weight) {
  const std::vector<Part> parts =
      training_parts(group.reference(), with_few_parts(group.graph(), variant.batch));
  group.weigh_stages(weight / static_cast<double>(parts.size()));
  for (std::size_t i = 0; i < parts.size(); ++i) {
    PlanKey key = parts[i].key;
    key.feature_gradient = key.backward && group.graph().vocabulary() == 0;
    if (i == 0) {
      group.record(key, parts[i].batch);
    } else {
      group.record_after(parts[i - 1], key, parts[i].batch);
    }
    group.require_range();
    if (i == 0 && variant.words.empty()) group.require_evidence();
    check_training_part(group, start, parts[i], key,
                        variant.words + (parts.size() > 1 ? fmt::format(", part {}", i + 1) : ""));
  }
}

/// Takes the first examples of the recorded prediction a few steps at a time, as `step` does.
void check_stepping(Group& group, const Snapshot& start, Index examples, Index steps) {
  std::vector<std::shared_ptr<const RecordedPart>> earlier;
  for (const Range range : stepping_ranges(steps)) {
    RecordedPart slice = slice_of(group.graph(), group.recording(), examples, range, steps);
    slice.recording.earlier = earlier;
    const Part& part = slice.part;
    Rounding rounding(group.reference().blueprint(), start, part.key, part.batch, slice.recording);
    const ReplayOptions options{
        .stage = fmt::format("step by step at a batch of {}, from step {}", examples, range.begin),
        .rounding = &rounding,
        .ledger = &group.ledger(),
        .in_own_workspace = false,
        .scratch = &group.scratch()};
    group.ledger().clear();
    const auto check = [&](Trial& trial) {
      if (!trial.runs(Phase::forward) || group.credit(trial, part.key, options)) return;
      replay(group.engine_for(trial, start), part.key, part.batch, slice.recording, options, trial);
    };
    group.stage(options.stage, check, examples > 1 ? WorkspaceMode::enabled : WorkspaceMode::none);
    earlier.push_back(std::make_shared<const RecordedPart>(std::move(slice)));
  }
}

/// Prediction has no labels, and evaluation has. Their plans differ in the last layer's helper.
void check_inference(Group& group, const Snapshot& start, const BatchVariant& variant,
                     double weight) {
  const DataSet& batch = variant.batch;
  const PlanKey prediction = group.reference().key_for({.batch = batch.size()}, batch);
  PlanKey evaluation = prediction;
  evaluation.loss = true;
  group.record(evaluation, batch);
  // Running statistics may leave values far larger than the batch's own do.
  if (group.reference().blueprint().precision == Precision::float16) group.require_range();
  Rounding rounding(group.reference().blueprint(), start, evaluation, batch, group.recording());
  const std::string stage = "inference mode" + variant.words;
  group.weigh_stages(weight);
  group.stage(stage, [&](Trial& trial) {
    if (!trial.runs(Phase::forward)) return;
    replay_once(group, trial, start, prediction, batch, stage, rounding);
    if (!trial.tests(group.graph().layers().back())) return;
    replay_once(group, trial, start, evaluation, batch, stage + ", with labels", rounding);
  });
  if (!is_causal(group.graph()) || batch.lengths.size() > 0) return;
  group.weigh_stages(0);
  const Index steps = steps_of(group.graph(), batch.features);
  check_stepping(group, start, batch.size(), steps);
  // One sequence alone is the usual case, and helpers may have kernels for just that.
  if (batch.size() > 1) check_stepping(group, start, 1, steps);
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

void check_passes(Group& group, const Snapshot& start, const std::vector<BatchVariant>& variants) {
  const double weight = 1 / static_cast<double>(variants.size());
  for (const BatchVariant& variant : variants) {
    check_training_mode(group, start, variant, weight);
    if (group.any_runs(Phase::forward)) check_inference(group, start, variant, weight);
  }
  group.weigh_stages(1);
  for (const Layer& layer : group.graph().layers()) {
    // A layer with several inputs only moves, adds or multiplies values, so it has no ties.
    if (layer.parameters.empty() && layer.inputs.size() == 1 && !layer.loss) {
      check_integers(group, layer);
    }
  }
}

}  // namespace lamina::validation
