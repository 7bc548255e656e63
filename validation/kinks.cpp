#include "validation/kinks.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <lamina/layers/activation.hpp>
#include <lamina/layers/batch_norm.hpp>
#include <lamina/layers/group_norm.hpp>
#include <lamina/layers/layer_norm.hpp>
#include "layers/contract/activation_function.hpp"
#include "nn/plan/history.hpp"
#include "validation/comparator.hpp"

namespace lamina::validation {
namespace {

std::vector<float> kinks_of(Activation activation) {
  switch (activation) {
    case Activation::relu:
    case Activation::leaky_relu:
    case Activation::selu: return {0};
    case Activation::relu6: return {0, 6};
    case Activation::hard_sigmoid:
    case Activation::hard_swish: return {-3, 3};
    default: return {};
  }
}

bool is_norm(const Layer& layer) {
  constexpr std::array types{BatchNorm::type, GroupNorm::type, LayerNorm::type};
  return std::ranges::count(types, layer.built_in_type()) > 0;
}

}  // namespace

double spacing_of_kinks(Activation activation) { return kinks_of(activation).size() > 1 ? 3 : 1; }

bool may_cross_kinks(const Graph& graph, const Layer& layer, DType dtype) {
  if (dtype != DType::float32 || layer.loss || kinks_of(layer.activation).empty()) return false;
  const Index source =
      layer.built_in_type() == ActivationLayer::type ? layer.inputs.front() : layer.index;
  // The features are exact, which lets small integers test the kinks themselves.
  return source >= 0 && (slope_needs_input(layer.activation) || is_norm(graph.layers()[source]));
}

Tensor activation_input_of(const StepCall& call, const Layer& layer, Precision precision) {
  Layer linear = layer;
  linear.activation = Activation::identity;
  const HelperRequest request{.layer = &linear,
                              .dtype = call.plan.dtype,
                              .batch = call.plan.key.batch,
                              .mode = call.plan.key.mode,
                              .threads = call.plan.threads,
                              .precision = precision,
                              .state_steps = call.plan.key.state_steps};
  const auto helper = std::get<std::unique_ptr<Helper>>(
      needs_history(request) ? make_with_history(request, reference_backend())
                             : reference_backend().make_helper(request));
  const Requirements& needs = helper->requirements();
  const Buffer saved(host_device(), needs.saved_bytes);
  const Buffer scratch(host_device(), needs.forward_scratch_bytes);
  const Buffer state(host_device(), needs.state_bytes);
  std::copy_n(static_cast<const std::byte*>(call.memory.state), state.size(), state.data());
  Tensor result(layer.output_shape.batched(request.batch), request.dtype);
  StepMemory memory = call.memory;
  memory.output = result.bytes().data();
  memory.saved = saved.data();
  memory.scratch = scratch.data();
  memory.state = state.data();
  helper->run_forward(memory);
  return result;
}

std::vector<Index> near_kinks(Activation activation, TensorView input) {
  // Five times what an output may be off by. An input that is kept for backward may be in bfloat16,
  // and then its margin is eight steps of that type, since a sum's terms may be larger than it.
  const double margin = slope_needs_input(activation)
                            ? 0.125
                            : 5 * tolerance_of(DType::float32).limit * largest_magnitude(input);
  const std::span<const float> values = input.values<float>();
  std::vector<Index> positions;
  for (const float kink : kinks_of(activation)) {
    for (Index i = 0; i < input.size(); ++i) {
      if (std::abs(values[i] - kink) < margin) positions.push_back(i);
    }
  }
  return positions;
}

}  // namespace lamina::validation
