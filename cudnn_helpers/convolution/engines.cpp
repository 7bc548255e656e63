#include "cudnn_helpers/convolution/engines.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "core/text.hpp"
#include "core/timing.hpp"

namespace lamina::cudnn {
namespace {

/// Each costs a plan and its runs, so only the top of cuDNN's ranking is timed.
constexpr std::size_t timed_engines = 12;

/// Memory on which engines can be timed.
class Trial {
 public:
  Trial(const LockedQueue& queue, const ConvolutionProblem& problem)
      : queue_(queue),
        input_(filled(problem.input, problem.storage)),
        weight_(filled(problem.weight, problem.storage)),
        output_(filled(problem.output, problem.storage)) {}

  /// A graph keeps the host's share of each call out of the time.
  [[nodiscard]] double milliseconds_of(const ConvolutionEngine& engine) const {
    constexpr int calls = 3;
    const Buffer workspace(queue_.gpu(), engine.workspace_bytes);
    const auto call = [&] {
      engine.run(queue_.cudnn(), {input_.data(), weight_.data(), output_.data()}, workspace.data());
    };
    call();  // cuDNN loads a kernel at its first use, which a capture forbids
    const ExecutableGraph graph = queue_.capture(nullptr, [&] {
      for (int i = 0; i < calls; ++i) call();
    });
    return std::ranges::min(time_calls(3, 0, [&] {
      check(cudaGraphLaunch(graph, queue_.stream()), "time a convolution");
      queue_.gpu().synchronize();
    }));
  }

 private:
  [[nodiscard]] Buffer filled(const Shape& shape, Storage storage) const {
    constexpr unsigned char small_in_every_type = 0x31;
    Buffer buffer(queue_.gpu(), bytes_of(shape.elements(), DType::float32, storage));
    queue_.gpu().fill(buffer.data(), small_in_every_type, buffer.size());
    return buffer;
  }

  const LockedQueue& queue_;
  Buffer input_;
  Buffer weight_;
  Buffer output_;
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
                                 const EngineRules& rules, bool is_timed) {
  const std::vector<ConvolutionEngine> engines =
      plan_engines({queue.cudnn()}, problem, rules, is_timed ? timed_engines : 1);
  if (engines.empty()) {
    fail_as_without_algorithm(problem.pass, !rules.nondeterminism, rules.workspace_limit);
  }
  return engines.size() == 1 ? engines.front() : fastest(queue, problem, engines);
}

/// All that the choice of an engine depends on.
std::vector<Index> key_of(const ConvolutionProblem& problem, const EngineRules& rules) {
  std::vector<Index> key(problem.input.begin(), problem.input.end());
  key.insert(key.end(), problem.weight.begin(), problem.weight.end());
  for (const WindowAxis& axis : {problem.window.rows, problem.window.columns}) {
    key.insert(key.end(), {axis.stride, axis.dilation, axis.before, axis.after});
  }
  key.insert(key.end(), {static_cast<Index>(problem.pass), static_cast<Index>(problem.layout),
                         static_cast<Index>(problem.storage)});
  for (const bool rule : {rules.tensor_cores, rules.nondeterminism, rules.transforms}) {
    key.push_back(rule ? 1 : 0);
  }
  return key;
}

}  // namespace

void fail_as_without_algorithm(ConvolutionPass pass, bool deterministic,
                               std::size_t workspace_limit) {
  constexpr const char* titles[] = {"forward pass", "input gradient", "weight gradient"};
  throw Unsupported(fmt::format("cuDNN has no {}algorithm for its {} within a workspace of {}",
                                deterministic ? "deterministic " : "",
                                titles[static_cast<int>(pass)], format_bytes(workspace_limit)));
}

const ConvolutionEngine& choose_engine(const ConvolutionProblem& problem, const Context& context) {
  const CudnnOptions& options = context.options;
  const EngineRules rules{.tensor_cores = context.allows_tensor_cores(),
                          .nondeterminism = !options.deterministic,
                          .transforms = options.timed_search,
                          .workspace_limit = context.gpu.workspace_limit()};
  const LockedQueue queue(context.gpu);  // guards the cache too
  // Never destroyed, because cuDNN may shut down first.
  static auto* const chosen = new std::map<std::vector<Index>, ConvolutionEngine>;
  const std::vector<Index> key = key_of(problem, rules);
  if (const auto found = chosen->find(key); found != chosen->end()) return found->second;
  return chosen->emplace(key, search_engines(queue, problem, rules, options.timed_search))
      .first->second;
}

}  // namespace lamina::cudnn
