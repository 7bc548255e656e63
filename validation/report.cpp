#include <fmt/format.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <lamina/validation.hpp>
#include <lamina/version.hpp>
#include "core/half.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "nn/config/config_json.hpp"
#include "validation/validator.hpp"

namespace lamina {

static std::span<const std::string_view> names_of(Phase /*phase*/) {
  static constexpr std::string_view names[] = {"forward", "score", "backward", "training"};
  return names;
}

namespace {

constexpr Phase all_phases[] = {Phase::forward, Phase::score, Phase::backward, Phase::training};

std::string phase_cell(const CaseResult& result, Phase phase) {
  const auto found = result.phases.find(phase);
  if (found == result.phases.end()) return "-";
  return fmt::format("{}{:.1e}", found->second.passed ? "" : "FAIL ",
                     found->second.max_relative_error);
}

std::string describe(const CaseResult& result, const Failure& failure) {
  std::string text = fmt::format("FAILED {}\n  layer:     {} ({})", printable(result.name),
                                 printable(failure.layer), failure.layer_type);
  for (const std::string& name : failure.fused_with) text += ", fused with " + printable(name);
  text += fmt::format(
      "\n  where:     {} phase, {}\n  tensor:    {} at [{}]\n  helper:    {}\n  expected:  {}\n"
      "  error:     {:.2e}\n",
      name_of(failure.phase), failure.stage, printable(failure.tensor),
      fmt::join(failure.index, ", "), failure.actual, failure.expected, failure.error);
  if (!failure.reproduce.empty()) {
    text += fmt::format("  reproduce: {}\n", printable(failure.reproduce));
  }
  return text;
}

/// Each back end's algorithms, with the layers that use them.
std::string describe_algorithms(const std::vector<CaseResult>& cases) {
  std::map<std::string, std::vector<std::string>> layers_by_algorithm;
  for (const CaseResult& result : cases) {
    for (const auto& [layer, algorithm] : result.algorithms) {
      if (algorithm.empty()) continue;
      auto& layers = layers_by_algorithm[fmt::format("{} {}", name_of(result.helpers), algorithm)];
      if (std::ranges::find(layers, layer) == layers.end()) layers.push_back(layer);
    }
  }
  std::string text;
  for (const auto& [algorithm, layers] : layers_by_algorithm) {
    text += printable(fmt::format("{}: layers {}", algorithm, fmt::join(layers, ", "))) + "\n";
  }
  return text;
}

/// JSON has no NaN or infinity, and null would lose which it was.
Json number(double value) {
  return std::isfinite(value) ? Json(value) : Json(fmt::to_string(value));
}

Json to_json(const Failure& failure) {
  return {{"phase", name_of(failure.phase)},
          {"stage", failure.stage},
          {"layer", failure.layer},
          {"layer_type", failure.layer_type},
          {"fused_with", failure.fused_with},
          {"tensor", failure.tensor},
          {"index", failure.index},
          {"actual", number(failure.actual)},
          {"expected", number(failure.expected)},
          {"error", number(failure.error)},
          {"reproduce", failure.reproduce}};
}

Json to_json(const CaseResult& result) {
  Json json{{"name", result.name},
            {"passed", result.passed()},
            {"max_relative_error", result.max_relative_error()},
            {"limit", result.limit},
            {"helpers", name_of(result.helpers)},
            {"layer_types", result.layer_types},
            {"workspace", name_of(result.workspace)}};
  for (const auto& [phase, outcome] : result.phases) {
    json["phases"][std::string(name_of(phase))] = {
        {"passed", outcome.passed}, {"max_relative_error", outcome.max_relative_error}};
  }
  json["algorithms"] = result.algorithms;
  if (result.failure) json["failure"] = to_json(*result.failure);
  return json;
}

}  // namespace

std::map<std::string, std::string> validation::describe_environment(std::span<const Trial> trials) {
  std::map<std::string, std::string> environment{
      {"lamina", LAMINA_VERSION ", built with " __VERSION__},
      {"processor", processor_name()},
      {"reference", reference_backend().description()}};
  for (const Trial& trial : trials) {
    environment[std::string(trial.backend().name())] = trial.backend().description();
    environment["threads"] = std::to_string(trial.blueprint().threads);
  }
  return environment;
}

double CaseResult::max_relative_error() const {
  double largest = 0;
  for (const auto& entry : phases) {
    largest = validation::worse(largest, entry.second.max_relative_error);
  }
  return largest;
}

bool ValidationReport::passed() const {
  return !cases.empty() && std::ranges::all_of(cases, &CaseResult::passed);
}

std::string ValidationReport::to_text() const {
  Table table({"case", ">forward", ">score", ">backward", ">training", ">limit", "result"});
  for (const CaseResult& result : cases) {
    std::vector<std::string> row{result.name};
    for (const Phase phase : all_phases) row.push_back(phase_cell(result, phase));
    row.push_back(fmt::format("{:g}", result.limit));
    row.emplace_back(result.passed() ? "pass" : "FAIL");
    table.add(row);
  }
  std::string text = table.to_text() + "\n\n";
  for (const auto& [key, value] : environment) text += fmt::format("{}: {}\n", key, value);
  text += describe_algorithms(cases);
  for (const std::string& note : notes) text += fmt::format("note: {}\n", printable(note));
  for (const CaseResult& result : cases) {
    if (result.failure) text += fmt::format("\n{}", describe(result, *result.failure));
  }
  return text + fmt::format("\n{}: {} of {} cases agree with the reference in {}",
                            passed() ? "PASSED" : "FAILED",
                            std::ranges::count_if(cases, &CaseResult::passed), cases.size(),
                            precision == Precision::full ? to_string(dtype) : name_of(precision));
}

std::string ValidationReport::to_json() const {
  Json json{{"passed", passed()},
            {"dtype", to_string(dtype)},
            {"precision", name_of(precision)},
            {"cases", Json::array()}};
  for (const CaseResult& result : cases) json["cases"].push_back(lamina::to_json(result));
  json["notes"] = notes;
  json["environment"] = environment;
  return dump_json(json, 2);
}

}  // namespace lamina
