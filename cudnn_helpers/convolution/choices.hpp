#pragma once

// What the choice of an algorithm shares between cuDNN's two interfaces.

#include <functional>
#include <map>
#include <vector>

#include "cudnn_helpers/convolution/graph_api.hpp"
#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

/// All that a choice depends on.
[[nodiscard]] std::vector<Index> key_of(const ConvolutionProblem& problem,
                                        const CudnnOptions& options);

/// Searches only at the first call for a problem. The choice lasts as long as the program, so that
/// every plan and every network computes that problem alike.
template <class Choice>
const Choice& choose_once(const ConvolutionProblem& problem, const Context& context,
                          const std::function<Choice(const LockedQueue&)>& search) {
  const LockedQueue queue(context.gpu);  // guards the cache too
  // Never destroyed, because cuDNN may shut down first.
  static auto* const chosen = new std::map<std::vector<Index>, Choice>;
  const std::vector<Index> key = key_of(problem, context.options);
  if (const auto found = chosen->find(key); found != chosen->end()) return found->second;
  return chosen->emplace(key, search(queue)).first->second;
}

/// Throws Unsupported.
[[noreturn]] void fail_as_without_algorithm(ConvolutionPass pass, const Context& context);

}  // namespace lamina::cudnn
