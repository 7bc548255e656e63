#include "benchmarks/layer_workload.hpp"

#include <fmt/core.h>

#include <list>
#include <optional>
#include <utility>

#include <lamina/error.hpp>
#include "core/random.hpp"
#include "core/threads.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "nn/plan/backends.hpp"
#include "nn/runtime/lone_layer.hpp"
#include "validation/comparator.hpp"

namespace lamina::benchmarks {
namespace {

HelperRequest request_for(const LayerProblem& problem, int threads) {
  const Pass pass = problem.pass;
  return {.batch = problem.batch,
          .mode = Mode::training,
          .backward = pass != Pass::forward,
          .input_gradient = pass == Pass::input_gradient || pass == Pass::forward_and_backward,
          .parameter_gradients = pass != Pass::input_gradient,
          .input_layout = Layout::nhwc,
          .threads = threads};
}

/// The helpers of one back end for a problem, filled with the same random values every time.
class Stages {
 public:
  Stages(const LayerProblem& problem, const Backend& backend, int threads)
      : pass_(problem.pass), request_(request_for(problem, threads)) {
    const std::vector<Layer> layers = resolve_alone(problem.chain, problem.inputs);
    if (problem.fused) {
      add(layers, backend);
    } else {
      for (const Layer& layer : layers) add({layer}, backend);
    }
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      stages_.front().set_input(i, draw(problem.inputs[i].batched(problem.batch)));
    }
    // A backward pass needs a forward one before it, and each stage needs its input.
    LoneLayer* previous = nullptr;
    for (LoneLayer& stage : stages_) {
      if (previous != nullptr) stage.set_input(0, previous->output());
      stage.forward();
      previous = &stage;
    }
    if (!request_.backward) return;
    stages_.back().set_output_gradient(draw(layers.back().output_shape.batched(problem.batch)));
    stages_.back().backward();
  }

  void run() {
    if (runs_forward()) {
      for (LoneLayer& stage : stages_) stage.forward();
    }
    if (request_.backward) stages_.back().backward();
  }

  /// All that `run` computes.
  [[nodiscard]] NamedTensors results() const {
    const LoneLayer& last = stages_.back();
    NamedTensors results;
    if (runs_forward()) results["the output"] = last.output();
    if (pass_ == Pass::weight_gradient)
      results["the weight's gradient"] = last.parameter_gradient(0);
    if (!request_.input_gradient) return results;
    for (std::size_t i = 0; i < last.layers().front().input_shapes.size(); ++i) {
      results[fmt::format("the gradient of input {}", i)] = last.input_gradient(i);
    }
    return results;
  }

 private:
  [[nodiscard]] bool runs_forward() const {
    return pass_ == Pass::forward || pass_ == Pass::forward_and_backward;
  }

  Tensor draw(const Shape& shape) { return random_.uniform_tensor(shape, request_.dtype, -1, 1); }

  void add(const std::vector<Layer>& layers, const Backend& backend) {
    LoneLayer& stage = stages_.emplace_back(layers, backend, request_);
    if (!stage.declined().empty()) {
      throw Error(fmt::format("the {} back end declined: {}", backend.name(), stage.declined()));
    }
    if (stage.layers().size() != layers.size())
      throw Error("the helper did not fuse its followers");
    std::size_t next = 0;
    for (const Layer& layer : layers) {
      for (const ParameterSpec& spec : layer.parameters)
        stage.set_parameter(next++, draw(spec.shape));
    }
  }

  Pass pass_;
  HelperRequest request_;
  Random random_{1};
  std::list<LoneLayer> stages_;  // they cannot move
};

NamedTensors reference_results(LayerProblem problem) {
  problem.fused = false;
  return Stages(problem, reference_backend(), available_cpus()).results();
}

class LayerWorkload final : public Workload {
 public:
  explicit LayerWorkload(LayerProblem problem)
      : problem_(std::move(problem)), expected_(reference_results(problem_)) {}

  void check(int threads) override {
    stages_.emplace(problem_, cpu_backend(), threads);
    constexpr double limit = validation::precision_of(DType::float32).limit;
    for (const auto& [name, actual] : stages_->results()) {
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

  void run() override { stages_->run(); }

 private:
  LayerProblem problem_;
  NamedTensors expected_;
  std::optional<Stages> stages_;
};

}  // namespace

std::unique_ptr<Workload> make_layer_workload(const LayerProblem& problem) {
  return std::make_unique<LayerWorkload>(problem);
}

}  // namespace lamina::benchmarks
