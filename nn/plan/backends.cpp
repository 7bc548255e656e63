#include "nn/plan/backends.hpp"

#include <fmt/core.h>

#include <utility>

#include <lamina/error.hpp>
#include "core/half.hpp"
#include "core/threads.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "cudnn_helpers/runtime/loader.hpp"
#include "layers/builtin/blas.hpp"
#include "nn/config/config_json.hpp"
#include "optim/update_kernel.hpp"

namespace lamina {
namespace {

class ReferenceBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "reference"; }
  [[nodiscard]] std::string description() const override { return reference::blas_description(); }
  [[nodiscard]] std::string why_no_gain(Precision /*precision*/) const override {
    return "it rounds the operands, and multiplies them in float32";
  }
  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
    return layer_type(request.layer->config.type()).reference(request);
  }
  [[nodiscard]] const UpdateKernel& update_kernel() const override { return update_; }

 private:
  UpdateKernel update_;
};

Candidate cudnn_candidate(const RuntimeConfig& runtime) {
  const auto found = cudnn_backend(runtime.cudnn, runtime.precision);
  if (const auto* backend = std::get_if<const Backend*>(&found)) return {*backend};
  return {.obstacle = fmt::format("cudnn: {}", std::get<std::string>(found))};
}

std::vector<Candidate> candidates_of(Helpers helpers, const RuntimeConfig& runtime) {
  switch (helpers) {
    case Helpers::automatic:
      return {cudnn_candidate(runtime), {&cpu_backend(runtime.cpu, runtime.precision)}};
    case Helpers::cpu: return {{&cpu_backend(runtime.cpu, runtime.precision)}};
    case Helpers::cudnn: return {cudnn_candidate(runtime)};
    case Helpers::reference: break;
  }
  return {};
}

void require_available(Helpers helpers, const RuntimeConfig& runtime) {
  if (helpers == Helpers::automatic) return;
  for (const Candidate& candidate : candidates_of(helpers, runtime)) {
    if (candidate.backend == nullptr) {
      throw UnavailableError(candidate.obstacle + "; use the helpers \"auto\" or \"cpu\"");
    }
  }
}

Assignment assign(const HelperRequest& request, const std::vector<Candidate>& candidates) {
  Assignment assignment{&reference_backend()};
  for (const auto& [backend, obstacle] : candidates) {
    if (backend == nullptr) {
      assignment.passed_over.push_back(obstacle);
      continue;
    }
    const HelperChoice choice = backend->make_helper(request);
    const auto* declined = std::get_if<Declined>(&choice);
    if (declined == nullptr) {
      assignment.backend = backend;
      break;
    }
    assignment.passed_over.push_back(fmt::format("{}: {}", backend->name(), declined->reason));
  }
  return assignment;
}

}  // namespace

const Backend& reference_backend() {
  static const ReferenceBackend backend;
  return backend;
}

Helpers helpers_for(const Layer& layer, const RuntimeConfig& runtime) {
  const auto found = runtime.helpers_by_type.find(layer.config.type());
  return found == runtime.helpers_by_type.end() ? runtime.helpers : found->second;
}

Preference preference_of(const RuntimeConfig& runtime) {
  check_values(runtime, "runtime");
  require_available(runtime.helpers, runtime);
  for (const auto& entry : runtime.helpers_by_type) require_available(entry.second, runtime);
  return
      [runtime](const Layer& layer) { return candidates_of(helpers_for(layer, runtime), runtime); };
}

void check_precision(Precision precision, DType dtype) {
  if (precision == Precision::full || dtype == DType::float32) return;
  throw InputError(fmt::format(
      "runtime.precision: \"{}\" is for a float32 network, and this one is {}; set it to \"full\", "
      "or network.dtype to \"float32\"",
      name_of(precision), to_string(dtype)));
}

Blueprint::Blueprint(NetworkConfig config, const RuntimeConfig& runtime,
                     const Preference& preference)
    : graph(std::move(config)),
      workspace(runtime.workspace),
      threads(thread_count(runtime.threads)),
      precision(runtime.precision) {
  check_precision(precision, graph.dtype());
  for (const Layer& layer : graph.layers()) {
    const HelperRequest request{.layer = &layer,
                                .dtype = graph.dtype(),
                                .mode = Mode::training,
                                .loss = layer.loss.has_value(),
                                .precision = precision};
    assignments.push_back(assign(request, preference(layer)));
  }
}

Blueprint::Blueprint(NetworkConfig config, const RuntimeConfig& runtime)
    : Blueprint(std::move(config), runtime, preference_of(runtime)) {}

Blueprint::Blueprint(const Fragment& fragment, const Backend& backend, int thread_count)
    : graph(Graph::of(fragment)),
      threads(thread_count),
      assignments(fragment.chain.size(), Assignment{&backend}) {}

}  // namespace lamina
