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
constexpr double half_rounding_factor = 4;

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

double widest_limit(const TestCase& test, DType dtype, Precision precision) {
  const double usual =
      precision == Precision::full ? tolerance_of(dtype).limit : limit_of(precision);
  const double limit =
      test.elementwise ? test.elementwise->max_relative_error : test.limit.value_or(usual);
  // An element's relative error is at most 1, and so is that of an output of zeros.
  if (!(limit >= 0 && limit < 1) ||
      (test.elementwise && !std::isfinite(test.elementwise->min_absolute_error))) {
    throw InputError(fmt::format(
        "{}: no helper could fail these limits; give finite ones, from 0 to below 1", test.name));
  }
  return limit;
}

/// A GPU's libraries also keep values in the half type within a step, where no plan shows it.
Storage storage_in(const Plan& plan, Precision precision) {
  const bool is_half = std::ranges::any_of(plan.values, [](const Value& value) {
    return value.storage != Storage::full || &value.backend->device() != &host_device();
  });
  return is_half ? precision : Storage::full;
}

std::set<std::string> names_in(const NetworkConfig& network, const std::set<Index>& layers) {
  if (layers.empty()) return {};
  const Graph graph(network);
  std::set<std::string> names;
  for (const Index layer : layers) names.insert(graph.layers()[layer].name);
  return names;
}

RuntimeConfig runtime_for(const TestCase& test, const ValidationOptions& options) {
  RuntimeConfig runtime = runtime_of(test.elsewhere, options);
  runtime.workspace = {test.workspace, test.workspace};
  return runtime;
}

}  // namespace

void Verdict::add(const Verdict& other) {
  passed = passed && other.passed;
  error = worse(error, other.error);
  if (other.raised.limit > raised.limit) raised = other.raised;
}

RuntimeConfig runtime_of(Helpers helpers, const ValidationOptions& options) {
  return {.helpers = helpers,
          .threads = options.threads,
          .cudnn = options.cudnn,
          .precision = options.precision,
          .cpu = options.cpu};
}

Blueprint reference_blueprint(const NetworkConfig& network, std::optional<Index> threads,
                              Precision precision) {
  return {network, runtime_of(Helpers::reference, {.threads = threads, .precision = precision})};
}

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
             const ValidationOptions& options, const std::set<Index>& left_out)
    : test_(std::move(test)),
      backend_(&backend),
      left_out_(names_in(network, left_out)),
      runtime_(runtime_for(test_, options)),
      blueprint_(blueprint_for(network)) {
  if (test_.name.empty()) test_.name = default_name(test_);
  if (test_.phases.empty()) throw InputError(test_.name + ": it has no phase; give at least one");
  result_ = {.name = test_.name,
             .helpers = test_.helpers,
             .layer_types = layer_types_in(network, test_.layer_types),
             .workspace = test_.workspace,
             .limit = widest_limit(test_, network.dtype, options.precision)};
  for (const Phase phase : test_.phases) result_.phases[phase] = {};

  const auto layers = blueprint_.graph.layers();
  const Index batch = test_.batch ? test_.batch->size() : test_.batch_size;
  const Plan plan = make_plan(blueprint_, training_key(blueprint_.graph, batch));
  storage_ = storage_in(plan, options.precision);
  for (const Step& step : plan.steps) {
    for (Index i = step.layers.begin; i < step.layers.end; ++i) {
      if (tests(layers[i])) {
        result_.algorithms[layers[i].name] = algorithm_of(blueprint_.graph, step, i);
      }
    }
  }
}

bool Trial::tests(const Layer& layer) const {
  if (left_out_.contains(layer.name)) return false;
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

Verdict Trial::check(const Site& site, const std::string& tensor, TensorView actual,
                     TensorView expected, double scale, const Leeway& leeway) {
  if (!runs(site.phase)) return {};
  const int threads = blueprint_.threads;
  const Difference difference = compare(actual, expected, scale, std::nullopt, threads);
  if (test_.elementwise) {
    Verdict verdict =
        judge(site, tensor, actual, expected,
              compare(actual, expected, scale, test_.elementwise, threads), result_.limit);
    // That rule counts a small difference as none, which would hide what was measured.
    verdict.add({.error = difference.error});
    take(site.phase, verdict);
    return verdict;
  }
  const DType dtype = blueprint_.graph.dtype();
  const double limit = has_default_limits() && leeway.roundings == Roundings::same
                           ? tolerance_of(dtype).limit
                           : result_.limit;
  const bool may_be_rounding = leeway.exact && has_default_limits() && !is_blamed(site);
  if (may_be_rounding && difference.error > limit) {
    Verdict verdict = judge_again(tensor, actual, scale, difference.error, leeway);
    if (verdict.passed) {
      take(site.phase, verdict);
      return verdict;
    }
  }
  return judge(site, tensor, actual, expected, difference, limit);
}

// float64 does not round operands, so in half precision only the recording is there to be close to.
Verdict Trial::judge_again(const std::string& tensor, TensorView actual, double scale, double error,
                           const Leeway& leeway) const {
  const Exact exact = leeway.exact();
  if (blueprint_.precision == Precision::full) {
    error = compare(actual, exact.values, scale, std::nullopt, blueprint_.threads).error;
    if (error <= result_.limit) return {.error = error};
  }
  const double factor =
      leeway.roundings == Roundings::same ? rounding_factor : half_rounding_factor;
  const double raised = factor * exact.rounding / scale;
  return {error <= raised && std::isfinite(raised), error, {tensor, raised}};
}

// By name, because a site may be in a network that holds only one of the case's layers.
Index Trial::own_index_of(const Layer& layer) const {
  const std::span<const Layer> layers = blueprint_.graph.layers();
  return std::ranges::find(layers, layer.name, &Layer::name) - layers.begin();
}

bool Trial::is_blamed(const Site& site) const {
  return site.is_whole_network ? !faulty_layers_.empty()
                               : faulty_layers_.contains(own_index_of(site.layers.front()));
}

void Trial::blame(const Site& site) {
  if (site.is_whole_network && !faulty_layers_.empty()) return;
  for (const Layer& layer : site.layers) {
    const Index index = own_index_of(layer);
    if (index < std::ssize(blueprint_.graph.layers())) faulty_layers_.insert(index);
  }
}

void Trial::take(Phase phase, const Verdict& verdict) {
  PhaseResult& result = result_.phases.at(phase);
  result.passed = result.passed && verdict.passed;
  result.max_relative_error = worse(result.max_relative_error, verdict.error);
  overall_.add(verdict);
}

Verdict Trial::check_identical(const Site& site, const std::string& tensor, TensorView actual,
                               TensorView expected) {
  if (!runs(site.phase)) return {};
  if (std::memcmp(actual.bytes().data(), expected.bytes().data(), actual.bytes().size()) == 0) {
    return {};
  }
  return judge(
      site, tensor, actual, expected,
      compare(actual, expected, largest_magnitude(expected), std::nullopt, blueprint_.threads), 0);
}

Verdict Trial::judge(const Site& site, const std::string& tensor, TensorView actual,
                     TensorView expected, const Difference& difference, double limit) {
  Verdict verdict{.passed = difference.error <= limit,  // never true of NaN
                  .error = difference.error};
  take(site.phase, verdict);
  if (!verdict.passed) blame(site);
  if (verdict.passed || result_.failure) return verdict;
  Failure failure{.phase = site.phase,
                  .stage = site.stage,
                  .layer = site.layers.front().name,
                  .layer_type = std::string(site.layers.front().config.type()),
                  .tensor = tensor,
                  .index = index_of(expected.shape(), difference.position),
                  .actual = actual.at(difference.position) / site.loss_scale,
                  .expected = expected.at(difference.position) / site.loss_scale,
                  .error = difference.error};
  for (const Layer& layer : site.layers.subspan(1)) failure.fused_with.push_back(layer.name);
  result_.failure = std::move(failure);
  return verdict;
}

}  // namespace lamina::validation
