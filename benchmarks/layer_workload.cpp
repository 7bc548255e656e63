#include "benchmarks/layer_workload.hpp"

#include <fmt/core.h>

#include <optional>
#include <utility>

#include <lamina/error.hpp>
#include "core/random.hpp"
#include "core/threads.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "validation/comparator.hpp"
#include "validation/fragment_pass.hpp"

namespace lamina::benchmarks {
namespace {

/// A frozen layer computes no gradient for its weights, which leaves that of its input alone.
Fragment fragment_of(const LayerProblem& problem) {
  return {.chain = problem.chain,
          .inputs = problem.inputs,
          .is_frozen = problem.pass == Pass::input_gradient};
}

PlanKey key_of(const LayerProblem& problem) {
  const Pass pass = problem.pass;
  return {.batch = problem.batch,
          .mode = Mode::training,
          .backward = pass != Pass::forward,
          .feature_gradient = pass == Pass::input_gradient || pass == Pass::forward_and_backward,
          .fuse = problem.fused,
          .offered_layout = Layout::nhwc};
}

/// A problem on one back end, filled with the same random values every time.
class LoadedProblem {
 public:
  LoadedProblem(const LayerProblem& problem, const Backend& backend, int threads)
      : timed_(problem.pass),
        pass_(fragment_of(problem), backend, threads, key_of(problem), problem.precision) {
    if (pass_.plan().steps.size() != (problem.fused ? 1 : problem.chain.size())) {
      throw Error(problem.fused ? "the helper did not fuse its followers"
                                : "the plan changes the layout between the layers");
    }
    Random random(1);
    const auto draw = [&](const Shape& shape) {
      return random.uniform_tensor(shape, DType::float32, -1, 1);
    };
    for (const Parameters::Entry& entry : pass_.parameters().entries()) {
      pass_.parameters().set_value(entry, draw(entry.spec->shape));
    }
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      pass_.set_input(i, draw(problem.inputs[i].batched(problem.batch)));
    }
    pass_.forward();
    if (!key().backward) return;
    pass_.set_output_gradient(draw(pass_.layers().back().output_shape.batched(problem.batch)));
    pass_.backward();
  }

  void run() {
    if (runs_forward()) pass_.forward();
    if (key().backward) pass_.backward();
  }

  /// All that `run` computes.
  [[nodiscard]] NamedTensors results() {
    NamedTensors results;
    if (runs_forward()) results["the output"] = pass_.output();
    if (timed_ == Pass::weight_gradient) {
      const Parameters& parameters = pass_.parameters();
      results["the weight's gradient"] = parameters.gradient(parameters.entries().front());
    }
    if (!key().feature_gradient) return results;
    for (std::size_t i = 0; i < pass_.layers().front().inputs.size(); ++i) {
      results[fmt::format("the gradient of input {}", i)] = pass_.input_gradient(i);
    }
    return results;
  }

 private:
  [[nodiscard]] const PlanKey& key() const { return pass_.plan().key; }
  [[nodiscard]] bool runs_forward() const {
    return timed_ == Pass::forward || timed_ == Pass::forward_and_backward;
  }

  Pass timed_;
  validation::FragmentPass pass_;
};

NamedTensors reference_results(LayerProblem problem) {
  problem.fused = false;
  return LoadedProblem(problem, reference_backend(), available_cpus()).results();
}

std::unique_ptr<const Backend> backend_for(const LayerProblem& problem) {
  if (!problem.unit) return make_bfloat16_backend({}, {});
  auto backend = make_bfloat16_backend({&*problem.unit, 1}, {.amx = true});
  if (const std::string obstacle = backend->why_no_gain(problem.precision); !obstacle.empty()) {
    throw Error(obstacle);
  }
  return backend;
}

class LayerWorkload final : public Workload {
 public:
  explicit LayerWorkload(LayerProblem problem)
      : problem_(std::move(problem)),
        backend_(backend_for(problem_)),
        expected_(reference_results(problem_)) {}

  void check(int threads) override {
    loaded_.emplace(problem_, *backend_, threads);
    // Both sides round the same operands, so a half type needs no wider limit.
    constexpr double limit = validation::tolerance_of(DType::float32).limit;
    for (const auto& [name, actual] : loaded_->results()) {
      const Tensor& expected = expected_.at(name);
      const double scale = validation::largest_magnitude(expected);
      if (!(scale > 0)) throw Error(fmt::format("{} is zero or NaN in the reference", name));
      const auto worst = validation::compare(actual, expected, scale, std::nullopt, threads);
      if (worst.error <= limit) continue;
      throw Error(fmt::format("{} is {} at position {}, but the reference gives {}", name,
                              actual.at(worst.position), worst.position,
                              expected.at(worst.position)));
    }
  }

  void run() override { loaded_->run(); }

 private:
  LayerProblem problem_;
  std::unique_ptr<const Backend> backend_;
  NamedTensors expected_;
  std::optional<LoadedProblem> loaded_;
};

}  // namespace

std::unique_ptr<Workload> make_layer_workload(const LayerProblem& problem) {
  return std::make_unique<LayerWorkload>(problem);
}

}  // namespace lamina::benchmarks
