#include "nn/plan/inference_parts.hpp"

#include <algorithm>
#include <cmath>

#include "nn/plan/backends.hpp"

namespace lamina {
namespace {

Index most_examples(const Blueprint& blueprint) {
  const Graph& graph = blueprint.graph;
  // A part should stay in a CPU's cache, but must be large to keep a GPU busy.
  const bool is_on_host = &blueprint.assignments.front().backend->device() == &host_device();
  const Index most_values = Index{1} << (is_on_host ? 22 : 26);
  Index largest = graph.input().elements();
  for (const Layer& layer : graph.layers()) {
    largest = std::max(largest, layer.output_shape.elements());
  }
  return std::clamp<Index>(most_values / largest, 1, 256);
}

bool is_all_on_cpu_helpers(const Blueprint& blueprint) {
  return std::ranges::all_of(blueprint.graph.layers(), [&](const Layer& layer) {
    return !layer.built_in_type().empty() &&
           blueprint.assignments[layer.index].backend->name() == "cpu";
  });
}

}  // namespace

InferenceParts::InferenceParts(const Blueprint& blueprint)
    : input_values_(blueprint.graph.input().elements()),
      most_(most_examples(blueprint)),
      threads_(is_all_on_cpu_helpers(blueprint) ? blueprint.threads : 1) {
  double multiply_adds = 1;
  double weights = 1;
  for (const Layer& layer : blueprint.graph.layers()) {
    multiply_adds += layer.flops / 2;
    if (layer.flops == 0) continue;
    for (const ParameterSpec& spec : layer.parameters) {
      weights += static_cast<double>(spec.shape.elements());
    }
  }
  uses_of_a_weight_ = multiply_adds / weights;
}

InferenceParts::Split InferenceParts::of(Index examples, Index example_values, bool in_turn) const {
  const Index most = ceil_div(most_, ceil_div(example_values, input_values_));
  const Split shared{{examples, most}};
  // Each thread would hold a whole example's values, which for large ones is much memory.
  if (in_turn || threads_ == 1 || most == 1 || threads_ > 8 * most) return shared;
  // Each thread reads all the weights for each of its parts, which must have the work to pay for
  // it.
  const auto examples_for = [&](double uses) {
    return static_cast<Index>(std::ceil(std::min(uses / uses_of_a_weight_, 256.0)));
  };
  const Index share = ceil_div(examples, threads_);
  const bool is_even = 8 * examples >= 7 * share * threads_;
  if (!is_even || std::min(share, most) < examples_for(16)) return shared;
  const Index size = std::min({share, most, examples_for(256)});
  return {Blocks::split(examples, round_up(ceil_div(examples, size), threads_)), true};
}

}  // namespace lamina
