#include "validation/validator.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "validation/cases.hpp"
#include "validation/phases.hpp"

namespace lamina {
namespace validation {
namespace {

bool have_the_same_data(const TestCase& left, const TestCase& right) {
  return left.batch == right.batch && left.training == right.training &&
         left.batch_size == right.batch_size && left.train_first == right.train_first;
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

void note_raised_limit(std::span<const Trial> trials, std::vector<std::string>& notes) {
  RaisedLimit highest;
  for (const Trial& trial : trials) {
    const std::optional<RaisedLimit>& raised = trial.raised_limit();
    if (raised && raised->limit > highest.limit) highest = *raised;
  }
  if (highest.limit == 0) return;
  notes.push_back(fmt::format(
      "Some errors are past the limit and pass, because the float32 reference is about as far from "
      "float64 there. A fault of up to {:.1e} could hide in {}; scaled features or float64 would "
      "show it.",
      highest.limit, highest.tensor));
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
    const Backend* backend =
        backends_of({.helpers = test.helpers, .cudnn = options.cudnn}, graph).front();
    trials.emplace_back(without_helperless_types(test, graph.config()), *backend, graph.config(),
                        options.threads);
  }
  return trials;
}

}  // namespace

ValidationReport run_trials(const Engine& network, std::span<Trial> trials,
                            const ValidationOptions& options) {
  ValidationReport report{.dtype = network.graph().dtype(),
                          .environment = describe_environment(trials)};
  std::vector<std::vector<Trial*>> groups;
  for (Trial& trial : trials) {
    note_helperless_types(network.graph().config(), trial, report.notes);
    const auto group = std::ranges::find_if(groups, [&](const auto& members) {
      return have_the_same_data(members.front()->test(), trial.test());
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&trial);
  }
  for (const std::vector<Trial*>& group : groups) {
    run_phases(network, group, options, report.notes);
  }
  note_raised_limit(trials, report.notes);
  for (const Trial& trial : trials) report.cases.push_back(trial.result());
  return report;
}

}  // namespace validation

ValidationReport validate(const MultiLayerNetwork& network, const std::vector<TestCase>& cases,
                          const ValidationOptions& options) {
  const Engine& engine = engine_of(network);
  std::vector<validation::Trial> trials = validation::trials_of(engine.graph(), cases, options);
  return run_trials(engine, trials, options);
}

ValidationReport validate(const NetworkConfig& network, const std::vector<TestCase>& cases,
                          const ValidationOptions& options) {
  Engine engine(Blueprint(network, {Helpers::reference, {}, {}, options.threads}));
  std::vector<validation::Trial> trials = validation::trials_of(engine.graph(), cases, options);
  const std::string note =
      validation::draw_weights(engine, *validation::batch_of(cases.front(), engine.graph()));
  ValidationReport report = run_trials(engine, trials, options);
  if (!note.empty()) report.notes.insert(report.notes.begin(), note);
  return report;
}

}  // namespace lamina
