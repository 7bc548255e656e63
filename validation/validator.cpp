#include "validation/validator.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "core/half.hpp"
#include "nn/config/config_json.hpp"
#include "nn/runtime/solver.hpp"
#include "validation/cases.hpp"
#include "validation/parts.hpp"
#include "validation/phases.hpp"

namespace lamina {
namespace validation {
namespace {

bool share_a_recording(const Trial& one, const Trial& other) {
  const TestCase& left = one.test();
  const TestCase& right = other.test();
  return left.batch == right.batch && left.training == right.training &&
         left.batch_size == right.batch_size && left.train_first == right.train_first &&
         one.storage() == other.storage();
}

void train_first(Engine& reference, const TestCase& test) {
  Solver solver(reference);
  if (test.training) {
    test.training->reset(0);
    for (DataSet batch; test.training->next(batch);) solver.step(batch);
  } else {
    for (const DataSet& batch : training_batches_of(test, reference.graph(), training_steps)) {
      solver.step(batch);
    }
  }
}

void run_phases(Group& group, Index steps) {
  const TestCase& shared = group.trials().front()->test();
  if (shared.train_first) train_first(group.reference(), shared);
  const Snapshot start(group.reference());
  if (group.any_runs(Phase::forward) || group.any_runs(Phase::score) ||
      group.any_runs(Phase::backward)) {
    std::vector<BatchVariant> variants = variants_of(shared, group.graph());
    for (BatchVariant& variant : variants) variant.batch = group.prepare(std::move(variant.batch));
    check_passes(group, start, variants);
  }
  if (!group.any_runs(Phase::training)) return;
  std::vector<DataSet> batches = training_batches_of(shared, group.graph(), steps);
  for (DataSet& batch : batches) {
    batch = with_few_parts(group.graph(), group.prepare(std::move(batch)));
  }
  check_training(group, start, batches);
}

/// "All" means all that have a helper, if the network holds a user's layer with none.
TestCase without_helperless_types(TestCase test, const NetworkConfig& network) {
  if (!test.layer_types.empty()) return test;
  std::vector<std::string> types = layer_types_in(network, {});
  if (std::erase_if(types, [&](const auto& type) { return lacks_helper(type, test.helpers); }) >
      0) {
    if (test.name.empty()) test.name = default_name(test);
    test.layer_types = std::move(types);
  }
  return test;
}

void note_helperless_types(const NetworkConfig& network, const Trial& trial,
                           std::vector<std::string>& notes) {
  for (const std::string& type : layer_types_in(network, {})) {
    if (!lacks_helper(type, trial.test().helpers)) continue;
    std::string note = fmt::format("The layer type {} has no {} helper, so no {} case checks it.",
                                   type, trial.backend().name(), trial.backend().name());
    if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
  }
}

void note_half_limits(const Trial& trial, std::vector<std::string>& notes) {
  const TestCase& test = trial.test();
  if (trial.blueprint().precision == Precision::full || test.limit || test.elementwise) return;
  std::string note =
      trial.storage() == Storage::full
          ? fmt::format(
                "The limit is for tensors whose operands may round the other way. All others are "
                "held to float32's, {:g}.",
                tolerance_of(DType::float32).limit)
          : fmt::format("The {} cases keep values in {}, so the reference rounds its own to that.",
                        trial.backend().name(), name_of(trial.storage()));
  if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
}

void note_raised_limit(std::span<const Trial> trials, ValidationReport& report) {
  Verdict all;
  for (const Trial& trial : trials) all.add({.raised = trial.raised_limit()});
  if (all.raised.limit == 0) return;
  if (report.dtype == DType::float64) {
    report.notes.push_back(fmt::format(
        "Some errors are past the limit and pass, because rounding builds up by about as much over "
        "a recurrent layer's steps. A fault of up to {:.1e} could hide in {}.",
        all.raised.limit, all.raised.tensor));
    return;
  }
  const bool is_half = report.precision != Precision::full;
  report.notes.push_back(fmt::format(
      "Some errors are past the limit and pass, because the {} reference is about as far from "
      "float64 there. A fault of up to {:.1e} could hide in {}; {} would show it.",
      is_half ? name_of(report.precision) : "float32", all.raised.limit, all.raised.tensor,
      is_half ? "full precision" : "scaled features or float64"));
}

std::vector<Trial> trials_of(const Graph& graph, const std::vector<TestCase>& cases,
                             const ValidationOptions& options) {
  if (cases.empty()) throw InputError("there are no cases to validate; give at least one");
  std::vector<Trial> trials;
  for (const TestCase& test : cases) {
    if (test.helpers == Helpers::automatic) {
      throw InputError("a case tests one back end; name it, or use standard_cases");
    }
    if (test.elsewhere == Helpers::automatic ||
        (test.elsewhere == test.helpers && test.helpers != Helpers::reference)) {
      throw InputError("a case's other layers need the reference or another back end, by name");
    }
    if (test.batch_size < 1) throw InputError("a case's batch_size must be at least 1");
    const Backend* backend = backends_of(runtime_of(test.helpers, options), graph).front();
    trials.emplace_back(without_helperless_types(test, graph.config()), *backend, graph.config(),
                        options);
  }
  return trials;
}

}  // namespace

ValidationReport run_trials(const Engine& network, std::span<Trial> trials,
                            const ValidationOptions& options, Index steps) {
  ValidationReport report{.dtype = network.graph().dtype(),
                          .environment = describe_environment(trials),
                          .precision = options.precision};
  std::vector<std::vector<Trial*>> groups;
  for (Trial& trial : trials) {
    note_helperless_types(network.graph().config(), trial, report.notes);
    note_half_limits(trial, report.notes);
    const auto group = std::ranges::find_if(
        groups, [&](const auto& members) { return share_a_recording(*members.front(), trial); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&trial);
  }
  for (const std::vector<Trial*>& members : groups) {
    Group group(network, members, options, report.notes, 3 + steps);
    run_phases(group, steps);
  }
  note_raised_limit(trials, report);
  for (const Trial& trial : trials) report.cases.push_back(trial.result());
  return report;
}

}  // namespace validation

ValidationReport validate(const MultiLayerNetwork& network, const std::vector<TestCase>& cases,
                          const ValidationOptions& options) {
  const Engine& engine = engine_of(network);
  ValidationOptions own = options;
  if (own.precision == Precision::full) own.precision = engine.blueprint().precision;
  std::vector<validation::Trial> trials = validation::trials_of(engine.graph(), cases, own);
  return run_trials(engine, trials, own);
}

ValidationReport validate(const NetworkConfig& network, const std::vector<TestCase>& cases,
                          const ValidationOptions& options) {
  Engine engine(validation::reference_blueprint(network, options.threads));
  std::vector<validation::Trial> trials = validation::trials_of(engine.graph(), cases, options);
  const std::string note =
      validation::draw_weights(engine, *validation::batch_of(cases.front(), engine.graph()));
  engine.release_memory();
  ValidationReport report = run_trials(engine, trials, options);
  if (!note.empty()) report.notes.insert(report.notes.begin(), note);
  return report;
}

}  // namespace lamina
