#include "cudnn_helpers/convolution/choices.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace lamina::cudnn {

std::vector<Index> key_of(const ConvolutionProblem& problem, const CudnnOptions& options) {
  std::vector<Index> key = key_of(problem);
  for (const bool option : {options.tf32, options.deterministic, options.timed_search}) {
    key.push_back(option ? 1 : 0);
  }
  return key;
}

void fail_as_without_algorithm(ConvolutionPass pass, const Context& context) {
  constexpr const char* titles[] = {"forward pass", "input gradient", "weight gradient"};
  throw Unsupported(fmt::format("cuDNN has no {}algorithm for its {} within a workspace of {}",
                                context.options.deterministic ? "deterministic " : "",
                                titles[static_cast<int>(pass)],
                                format_bytes(context.gpu.workspace_limit())));
}

}  // namespace lamina::cudnn
