// The trial that a network passes before it uses a GPU. docs/gpu.md describes it.

#include "nn/model/gpu_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include <lamina/error.hpp>
#include "nn/config/config_json.hpp"
#include "nn/model/weights.hpp"
#include "nn/runtime/solver.hpp"
#include "validation/cases.hpp"
#include "validation/validator.hpp"

namespace lamina {
namespace validation {
namespace {

/// Ten roundings of an operand that is cut to TF32's 10 bits.
constexpr double tf32_limit = 10 * 0x1p-10;
/// The first runs in the ordinary way. A graph for floats and one for bytes are then each captured
/// and repeated.
constexpr Index steps_of_graph_check = 5;

bool is_on_gpu(const Assignment& layer) { return &layer.backend->device() != &host_device(); }

/// The reference's time sets the batch, but batch norm needs two examples.
Index trial_batch(const Graph& graph) {
  double flops = 0;
  for (const Layer& layer : graph.layers()) flops += layer.flops;
  return flops > 1e9 ? 2 : 4;
}

/// Features from 0 to 1 as pixels, which travel to the GPU as bytes.
DataSet as_pixels(DataSet batch) {
  Tensor pixels(batch.features.shape(), DType::uint8);
  const Tensor values(batch.features, DType::float64);
  std::ranges::transform(values.values<double>(), pixels.values<std::uint8_t>().begin(),
                         [](double value) { return static_cast<std::uint8_t>(255 * value); });
  batch.features = std::move(pixels);
  return batch;
}

/// The scores of a few steps, and all that they leave.
struct ShortRun {
  ShortRun(Blueprint blueprint, const DataSet& batch) {
    Engine engine(std::move(blueprint));
    engine.parameters().initialise(engine.graph().config().seed);
    // Random labels would make many networks diverge at their own rate, or overflow float16.
    engine.progress().learning_rate_factor = 1e-2;
    engine.progress().loss_scale.value = 0x1p4;
    Solver solver(engine);
    const DataSet pixels = engine.graph().vocabulary() > 0 ? batch : as_pixels(batch);
    const NetworkProgress& progress = engine.progress();
    const auto updates = [&] { return progress.iteration - progress.loss_scale.skipped_steps; };
    while (updates() < steps_of_graph_check) {
      scores.push_back(solver.step(updates() % 2 == 0 ? batch : pixels).score);
    }
    tensors = tensors_of(engine);
  }

  [[nodiscard]] bool has_the_bits_of(const ShortRun& other) const {
    const auto are_equal = [](const auto& one, const auto& another) {
      return std::ranges::equal(one.second.bytes(), another.second.bytes());
    };
    return scores == other.scores && std::ranges::equal(tensors, other.tensors, are_equal);
  }

  std::vector<double> scores;
  NamedTensors tensors;
};

class GpuCheck {
 public:
  GpuCheck(const Blueprint& unchecked, RuntimeConfig runtime)
      : unchecked_(unchecked), graph_(unchecked.graph), runtime_(std::move(runtime)) {}

  [[nodiscard]] Blueprint run() && {
    try {
      while (set_aside_faulty_layers()) continue;
      if (!layers_on_trial().empty() && graph_.vocabulary() == 0) check_pixels();
      if (would_capture_steps()) check_graph();
    } catch (const Error& error) {
      if (layers_on_trial().empty()) throw;  // the config allows no other back end
      distrusted_.merge(layers_on_trial());
      warnings_.push_back(fmt::format(
          "the GPU could not be checked on this network, so it runs on the CPU: {}. To use the GPU "
          "unchecked, set runtime.cudnn.check to false",
          error.what()));
    }
    Blueprint checked = blueprint_with(runtime_);
    checked.warnings = std::move(warnings_);
    return checked;
  }

 private:
  /// A layer for which the config names cuDNN is the user's own choice.
  [[nodiscard]] std::set<Index> layers_on_trial() const {
    std::set<Index> layers;
    for (const Layer& layer : graph_.layers()) {
      if (is_on_gpu(unchecked_.assignments[layer.index]) && !distrusted_.contains(layer.index) &&
          helpers_for(layer, runtime_) == Helpers::automatic) {
        layers.insert(layer.index);
      }
    }
    return layers;
  }

  /// Both trials compare bits, which needs sums in a fixed order.
  [[nodiscard]] RuntimeConfig repeatable_runtime() const {
    RuntimeConfig runtime = runtime_;
    runtime.cudnn.deterministic = true;
    return runtime;
  }

  [[nodiscard]] TestCase test_case() const {
    TestCase test{.helpers = Helpers::cudnn,
                  .workspace = runtime_.workspace.training,
                  .batch_size = trial_batch(graph_)};
    if (runtime_.cudnn.tf32 && graph_.dtype() == DType::float32 &&
        runtime_.precision == Precision::full) {
      test.limit = tf32_limit;
    }
    return test;
  }

  /// Returns whether it found any. The rest must then be tried again, because they now fuse and
  /// convert differently.
  bool set_aside_faulty_layers() {
    const std::set<Index> tried = layers_on_trial();
    if (tried.empty()) return false;
    std::set<Index> left_out;
    for (const Layer& layer : graph_.layers()) {
      if (!tried.contains(layer.index)) left_out.insert(layer.index);
    }
    const RuntimeConfig runtime = repeatable_runtime();
    const ValidationOptions options{
        .threads = runtime.threads, .cudnn = runtime.cudnn, .precision = runtime.precision};
    const Backend& gpu = *backends_of(runtime_of(Helpers::cudnn, options), graph_).front();
    Trial trial(test_case(), gpu, graph_.config(), options, left_out);
    Engine reference(reference_blueprint(graph_.config(), runtime.threads));
    (void)draw_weights(reference, *batch_of(trial.test(), graph_));
    // A lazy update shows only on rows that an earlier step has moved.
    const Index steps = updates_lazily(graph_) ? 2 : 1;
    if (run_trials(reference, std::span(&trial, 1), options, steps).passed()) return false;

    std::set<Index> faulty;
    std::ranges::set_intersection(tried, trial.faulty_layers(),
                                  std::inserter(faulty, faulty.end()));
    if (faulty.empty()) faulty = tried;
    warnings_.push_back(warning_of(faulty));
    distrusted_.merge(faulty);
    return true;
  }

  [[nodiscard]] std::string warning_of(const std::set<Index>& faulty) const {
    std::vector<std::string> names;
    std::set<std::string_view> types;
    for (const Index index : faulty) {
      const Layer& layer = graph_.layers()[index];
      names.push_back(fmt::format("\"{}\" ({})", layer.name, layer.config.type()));
      types.insert(layer.config.type());
    }
    std::string settings = fmt::format("--set training.batch_size={}", trial_batch(graph_));
    if (runtime_.precision != Precision::full) {
      settings += fmt::format(" --set runtime.precision={}", name_of(runtime_.precision));
    }
    return fmt::format(
        "the GPU disagrees with the reference on the layer{} {}, so the CPU runs {}; to see why, "
        "run: lamina validate CONFIG {} --helpers cudnn --layers {}",
        names.size() == 1 ? "" : "s", fmt::join(names, ", "), names.size() == 1 ? "it" : "them",
        settings, fmt::join(types, " "));
  }

  [[nodiscard]] Blueprint blueprint_with(const RuntimeConfig& runtime) const {
    const Preference usual = preference_of(runtime);
    return {graph_.config(), runtime, [&](const Layer& layer) {
              std::vector<Candidate> candidates = usual(layer);
              if (distrusted_.contains(layer.index)) {
                candidates.front() = {.obstacle = "cudnn: it did not pass the check of the GPU"};
              }
              return candidates;
            }};
  }

  /// The GPU must scale bytes to the very values that the host would send it.
  void check_pixels() const {
    Engine engine(blueprint_with(repeatable_runtime()));
    engine.parameters().initialise(graph_.config().seed);
    const auto output_for = [&](TensorView features) {
      const Index examples = features.shape()[0];
      Tensor output(graph_.output().batched(examples), graph_.dtype());
      engine.run({.batch = examples, .mode = Mode::training},
                 {.batch = {features}, .output = output.bytes().data()});
      return output;
    };
    const Tensor pixels = as_pixels(*batch_of(test_case(), graph_)).features;
    Tensor staging;
    const Tensor expected = output_for(stage_features(pixels, graph_.dtype(), staging));
    if (!std::ranges::equal(output_for(pixels).bytes(), expected.bytes())) {
      throw Error("it gives other results for pixels that are sent as bytes");
    }
  }

  [[nodiscard]] bool would_capture_steps() const {
    return runtime_.cudnn.graph && runtime_.workspace.training == WorkspaceMode::enabled &&
           graph_.config().truncated_backprop == 0 && distrusted_.empty() &&
           std::ranges::all_of(unchecked_.assignments, is_on_gpu);
  }

  void check_graph() {
    std::string fault = "its results differ from those of the ordinary step";
    try {
      RuntimeConfig runtime = repeatable_runtime();
      const auto batch = batch_of(test_case(), graph_);
      const ShortRun captured(blueprint_with(runtime), *batch);
      runtime.cudnn.graph = false;
      if (captured.has_the_bits_of(ShortRun(blueprint_with(runtime), *batch))) return;
    } catch (const Error& error) {
      // After some faults the GPU runs nothing more, and then this throws too.
      unchecked_.assignments.front().backend->device().synchronize();
      fault = fmt::format("it could not be checked: {}", error.what());
    }
    runtime_.cudnn.graph = false;
    warnings_.push_back("training steps do not run as one CUDA graph, which is faster, because " +
                        fault);
  }

  const Blueprint& unchecked_;
  const Graph& graph_;
  RuntimeConfig runtime_;
  std::set<Index> distrusted_;
  std::vector<std::string> warnings_;
};

}  // namespace
}  // namespace validation

Blueprint checked_blueprint(const NetworkConfig& network, const RuntimeConfig& runtime) {
  Blueprint blueprint(network, runtime);
  if (!runtime.cudnn.check || std::ranges::none_of(blueprint.assignments, validation::is_on_gpu)) {
    return blueprint;
  }
  return validation::GpuCheck(blueprint, runtime).run();
}

}  // namespace lamina
