#include "validation/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <lamina/error.hpp>
#include "nn/config/config_json.hpp"
#include "nn/plan/plan.hpp"

namespace lamina::validation {
namespace {

/// How many times the reference's rounding a helper's may be. docs/validation.md has the
/// measurement.
constexpr double rounding_factor = 16;

template <class Range, class T>
bool contains(const Range& range, const T& value) {
  return std::ranges::find(range, value) != range.end();
}

std::vector<Index> index_of(const Shape& shape, Index position) {
  std::vector<Index> index(shape.rank());
  for (std::size_t axis = shape.rank(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

double limit_of(const TestCase& test, DType dtype) {
  const double limit = test.elementwise ? test.elementwise->max_relative_error
                                        : test.limit.value_or(precision_of(dtype).limit);
  // An element's relative error is at most 1, and so is that of an output of zeros.
  if (!(limit >= 0 && limit < 1) ||
      (test.elementwise && !std::isfinite(test.elementwise->min_absolute_error))) {
    throw InputError(fmt::format(
        "{}: no helper could fail these limits; give finite ones, from 0 to below 1", test.name));
  }
  return limit;
}

}  // namespace

std::string default_name(const TestCase& test) {
  return fmt::format(
      "{} {}, workspace {}", name_of(test.helpers),
      test.layer_types.empty() ? "all" : fmt::to_string(fmt::join(test.layer_types, "+")),
      name_of(test.workspace));
}

std::vector<std::string> layer_types_in(const NetworkConfig& network,
                                        const std::vector<std::string>& wanted) {
  std::vector<std::string> present;
  for (const LayerEntry& layer : network.layers) {
    if (!contains(present, layer.config.type())) present.emplace_back(layer.config.type());
  }
  for (const std::string& type : wanted) {
    if (contains(present, layer_type(type).name)) continue;
    throw InputError(fmt::format(
        "the network has no {} layer, so there is nothing to validate; choose among: {}", type,
        fmt::join(present, ", ")));
  }
  if (!wanted.empty())
    std::erase_if(present, [&](const auto& type) { return !contains(wanted, type); });
  return present;
}

Trial::Trial(TestCase test, const Backend& backend, const NetworkConfig& network,
             std::optional<Index> threads)
    : test_(std::move(test)),
      backend_(&backend),
      runtime_{.helpers = test_.elsewhere,
               .workspace = {test_.workspace, test_.workspace},
               .threads = threads},
      blueprint_(blueprint_for(network)) {
  if (test_.name.empty()) test_.name = default_name(test_);
  if (test_.phases.empty()) throw InputError(test_.name + ": it has no phase; give at least one");
  result_ = {.name = test_.name,
             .helpers = test_.helpers,
             .layer_types = layer_types_in(network, test_.layer_types),
             .workspace = test_.workspace,
             .limit = limit_of(test_, network.dtype)};
  for (const Phase phase : test_.phases) result_.phases[phase] = {};

  const auto layers = blueprint_.graph.layers();
  const Index batch = test_.batch ? test_.batch->size() : test_.batch_size;
  for (const Step& step : make_plan(blueprint_, PlanKey::training(batch)).steps) {
    for (Index i = step.layers.begin; i < step.layers.end; ++i) {
      if (tests(layers[i])) {
        result_.algorithms[layers[i].name] = algorithm_of(blueprint_.graph, step, i);
      }
    }
  }
}

bool Trial::tests(const Layer& layer) const {
  return test_.layer_types.empty() || contains(test_.layer_types, layer.config.type());
}

Blueprint Trial::blueprint_for(const NetworkConfig& network, std::string_view only_type) const {
  const Preference elsewhere = preference_of(runtime_);
  Blueprint blueprint(network, runtime_, [&](const Layer& layer) {
    const bool chosen = tests(layer) && (only_type.empty() || layer.config.type() == only_type);
    return chosen ? std::vector<Candidate>{{backend_}} : elsewhere(layer);
  });
  for (const Layer& layer : blueprint.graph.layers()) {
    const Assignment& assignment = blueprint.assignments[layer.index];
    if (assignment.passed_over.empty() || !tests(layer)) continue;
    throw InputError(
        fmt::format("{}: its helper declined ({}), so the reference would be compared with itself; "
                    "validate the other layer types",
                    place_of(layer), assignment.passed_over.front()));
  }
  return blueprint;
}

void Trial::check(const Site& site, const std::string& tensor, TensorView actual,
                  TensorView expected, double scale, const std::function<Exact()>& exact) {
  if (!runs(site.phase)) return;
  const int threads = blueprint_.threads;
  Difference difference = compare(actual, expected, scale, std::nullopt, threads);
  if (test_.elementwise) {
    // That rule counts a small difference as none, which would hide what was measured.
    note_error(site.phase, difference.error);
    difference = compare(actual, expected, scale, test_.elementwise, threads);
  }
  const bool may_be_rounding = exact && blueprint_.graph.dtype() == DType::float32 &&
                               !test_.limit && !test_.elementwise &&
                               result_.phases[site.phase].passed;
  if (may_be_rounding && difference.error > result_.limit &&
      passes_against(exact(), site, tensor, actual, scale)) {
    return;
  }
  note(site, tensor, actual, expected, difference, result_.limit);
}

bool Trial::passes_against(const Exact& exact, const Site& site, const std::string& tensor,
                           TensorView actual, double scale) {
  const double error = compare(actual, exact.values, scale, std::nullopt, blueprint_.threads).error;
  const double raised = rounding_factor * exact.rounding / scale;
  const bool is_within_limit = error <= result_.limit;
  if (!is_within_limit && !(error <= raised && std::isfinite(raised))) return false;
  note_error(site.phase, error);
  if (!is_within_limit && (!raised_limit_ || raised > raised_limit_->limit)) {
    raised_limit_ = {tensor, raised};
  }
  return true;
}

void Trial::note_error(Phase phase, double error) {
  double& largest = result_.phases[phase].max_relative_error;
  largest = worse(largest, error);
}

void Trial::check_identical(const Site& site, const std::string& tensor, TensorView actual,
                            TensorView expected) {
  if (!runs(site.phase)) return;
  if (std::memcmp(actual.bytes().data(), expected.bytes().data(), actual.bytes().size()) == 0) {
    return;
  }
  note(site, tensor, actual, expected,
       compare(actual, expected, largest_magnitude(expected), std::nullopt, blueprint_.threads), 0);
}

void Trial::note(const Site& site, const std::string& tensor, TensorView actual,
                 TensorView expected, const Difference& difference, double limit) {
  note_error(site.phase, difference.error);
  if (difference.error <= limit) return;  // never true of NaN
  result_.phases[site.phase].passed = false;
  if (result_.failure) return;
  Failure failure{.phase = site.phase,
                  .stage = site.stage,
                  .layer = site.layers.front().name,
                  .layer_type = std::string(site.layers.front().config.type()),
                  .tensor = tensor,
                  .index = index_of(expected.shape(), difference.position),
                  .actual = actual.at(difference.position),
                  .expected = expected.at(difference.position),
                  .error = difference.error};
  for (const Layer& layer : site.layers.subspan(1)) failure.fused_with.push_back(layer.name);
  result_.failure = std::move(failure);
}

}  // namespace lamina::validation
