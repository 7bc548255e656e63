#include "cudnn_helpers/convolution/engines.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "core/timing.hpp"

namespace lamina::cudnn {
namespace {

/// Each costs a plan and its runs, so only the top of cuDNN's ranking is timed.
constexpr std::size_t timed_engines = 12;

std::size_t stored_bytes(const Shape& shape, Storage storage) {
  return bytes_of(shape.elements(), DType::float32, storage);
}

/// Memory on which engines can be tried.
class Trial {
 public:
  Trial(const LockedQueue& queue, const ConvolutionProblem& problem)
      : queue_(queue),
        problem_(problem),
        input_(filled(problem.input)),
        weight_(filled(problem.weight)),
        output_(filled(problem.output)),
        bias_(problem.ending == Ending::none ? Buffer() : filled({problem.output[1]})) {}

  /// A graph keeps the host's share of each call out of the time.
  [[nodiscard]] double milliseconds_of(const ConvolutionEngine& engine) const {
    constexpr int calls = 3;
    const Buffer workspace(queue_.gpu(), engine.workspace_bytes);
    run(engine, workspace);  // cuDNN loads a kernel at its first use, which a capture forbids
    const ExecutableGraph graph = queue_.capture(nullptr, [&] {
      for (int i = 0; i < calls; ++i) run(engine, workspace);
    });
    return std::ranges::min(time_calls(3, 0, [&] {
      check(cudaGraphLaunch(graph, queue_.stream()), "time a convolution");
      queue_.gpu().synchronize();
    }));
  }

  /// Whether a bias of NaN gives NaN in every channel of the first pixel. Of cuDNN's fast engines,
  /// none promises that its ReLU passes NaN on.
  [[nodiscard]] bool passes_nan_on(const ConvolutionEngine& engine) const {
    constexpr unsigned char nan_in_every_type = 0xff;
    const Gpu& gpu = queue_.gpu();
    gpu.fill(bias_.data(), nan_in_every_type, bias_.size());
    run(engine, Buffer(gpu, engine.workspace_bytes));
    std::vector<float> pixel(problem_.output[1]);
    const Buffer widened(gpu, pixel.size() * sizeof(float));
    queue_.launch(std::ssize(pixel),
                  Convert<float>{output_.data(), problem_.storage, widened.data(), Storage::full});
    gpu.download(pixel.data(), widened.data(), widened.size());
    return std::ranges::all_of(pixel, [](float value) { return std::isnan(value); });
  }

 private:
  [[nodiscard]] Buffer filled(const Shape& shape) const {
    constexpr unsigned char small_in_every_type = 0x31;
    Buffer buffer(queue_.gpu(), stored_bytes(shape, problem_.storage));
    queue_.gpu().fill(buffer.data(), small_in_every_type, buffer.size());
    return buffer;
  }

  void run(const ConvolutionEngine& engine, const Buffer& workspace) const {
    engine.run(queue_.cudnn(), {input_.data(), weight_.data(), output_.data(), bias_.data()},
               workspace.data());
  }

  const LockedQueue& queue_;
  const ConvolutionProblem& problem_;
  Buffer input_;
  Buffer weight_;
  Buffer output_;
  Buffer bias_;
};

ConvolutionEngine fastest(const LockedQueue& queue, const ConvolutionProblem& problem,
                          const std::vector<ConvolutionEngine>& engines) {
  const Trial trial(queue, problem);
  std::vector<double> times;
  times.reserve(engines.size());
  for (const ConvolutionEngine& engine : engines) {
    try {
      times.push_back(trial.milliseconds_of(engine));
    } catch (const Unsupported&) {  // some engines find that out only when they run
      times.push_back(std::numeric_limits<double>::infinity());
    }
  }
  return engines[std::ranges::min_element(times) - times.begin()];
}

ConvolutionEngine search_engines(const LockedQueue& queue, const ConvolutionProblem& problem,
                                 const Context& context) {
  const CudnnOptions& options = context.options;
  const EngineRules rules{.tensor_cores = context.allows_tensor_cores(),
                          .nondeterminism = !options.deterministic,
                          .transforms = options.timed_search,
                          .workspace_limit = context.gpu.workspace_limit()};
  const std::vector<ConvolutionEngine> engines =
      plan_engines({queue.cudnn()}, problem, rules, options.timed_search ? timed_engines : 1);
  if (engines.empty()) fail_as_without_algorithm(problem.pass, context);
  return engines.size() == 1 ? engines.front() : fastest(queue, problem, engines);
}

std::optional<ConvolutionEngine> search_fused_engines(const LockedQueue& queue,
                                                      const ConvolutionProblem& problem,
                                                      const ConvolutionEngine& plain,
                                                      const Context& context) {
  // Merely planning a batch that is too large must not run out of memory.
  const std::size_t trial_bytes = stored_bytes(problem.input, problem.storage) +
                                  stored_bytes(problem.weight, problem.storage) +
                                  stored_bytes(problem.output, problem.storage);
  if (trial_bytes > context.gpu.workspace_limit()) return {};
  try {
    ConvolutionEngine engine = search_engines(queue, problem, context);
    if (plain.uses_tensor_cores && !engine.uses_tensor_cores) return {};
    if (!Trial(queue, problem).passes_nan_on(engine)) return {};
    return engine;
  } catch (const Unsupported&) {
    return {};
  }
}

}  // namespace

const ConvolutionEngine& choose_engine(const ConvolutionProblem& problem, const Context& context) {
  return choose_once<ConvolutionEngine>(problem, context, [&](const LockedQueue& queue) {
    return search_engines(queue, problem, context);
  });
}

const ConvolutionEngine* choose_fused_engine(const ConvolutionProblem& problem,
                                             const ConvolutionEngine& plain,
                                             const Context& context) {
  const auto& engine = choose_once<std::optional<ConvolutionEngine>>(
      problem, context, [&](const LockedQueue& queue) {
        return search_fused_engines(queue, problem, plain, context);
      });
  return engine ? &*engine : nullptr;
}

}  // namespace lamina::cudnn
