#include "validation/kinks.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <lamina/layers/activation.hpp>
#include <lamina/layers/batch_norm.hpp>
#include <lamina/layers/group_norm.hpp>
#include <lamina/layers/layer_norm.hpp>
#include <lamina/layers/pool2d.hpp>
#include "layers/builtin/pooling.hpp"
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

/// Five times what an output may be off by.
double margin_of(TensorView values) {
  return 5 * tolerance_of(DType::float32).limit * largest_magnitude(values);
}

/// Calls `visit(position in the plane)` for each cell of one output's window.
template <class Visit>
void for_window(const Window& window, Index output, const Visit& visit) {
  const auto cells = [](const WindowAxis& axis, Index at) {
    const Index start = at * axis.stride - axis.before;
    return Range{std::max<Index>(start, 0), std::min(start + axis.kernel, axis.input)};
  };
  const Range rows = cells(window.rows, output / window.columns.output);
  const Range columns = cells(window.columns, output % window.columns.output);
  for (Index y = rows.begin; y < rows.end; ++y) {
    for (Index x = columns.begin; x < columns.end; ++x) visit(y * window.columns.input + x);
  }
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
  const Buffer scratch(host_device(), needs.forward_scratch_bytes.shared);
  const Buffer state(host_device(), needs.state_bytes);
  std::copy_n(static_cast<const std::byte*>(call.memory.state), state.size(), state.data());
  Tensor result(layer.output_shape.batched(request.batch), request.dtype);
  StepMemory memory = call.memory;
  memory.output = result.bytes().data();
  memory.saved = saved.data();
  memory.scratch = {scratch.data()};
  memory.state = state.data();
  helper->run_forward(memory);
  return result;
}

std::vector<Index> near_kinks(Activation activation, TensorView input) {
  // An input that is kept for backward may be in bfloat16, and then its margin is eight steps of
  // that type, since a sum's terms may be larger than it.
  const double margin = slope_needs_input(activation) ? 0.125 : margin_of(input);
  const std::span<const float> values = input.values<float>();
  std::vector<Index> positions;
  for (const float kink : kinks_of(activation)) {
    for (Index i = 0; i < input.size(); ++i) {
      if (std::abs(values[i] - kink) < margin) positions.push_back(i);
    }
  }
  return positions;
}

bool may_cross_ties(const Graph& graph, const Layer& layer, DType dtype) {
  if (dtype != DType::float32 || layer.built_in_type() != Pool2D::type ||
      pool_rule_of(layer).mode != PoolMode::max) {
    return false;
  }
  const auto is = [&](Index source, std::string_view type) {
    return source >= 0 && graph.layers()[source].built_in_type() == type;
  };
  const Index source = layer.inputs.front();
  return is(is(source, ActivationLayer::type) ? graph.layers()[source].inputs.front() : source,
            BatchNorm::type);
}

std::vector<Index> near_ties(const Layer& pool, TensorView input, std::span<const Index> kinks) {
  const Window& window = window_of(pool);
  const Index inputs = window.rows.input * window.columns.input;
  const Index outputs = window.rows.output * window.columns.output;
  const double margin = margin_of(input);
  const std::span<const float> values = input.values<float>();
  std::vector<bool> is_kink(values.size());
  for (const Index position : kinks) is_kink[position] = true;
  std::vector<Index> positions;
  for (Index i = 0; i < input.size() / inputs * outputs; ++i) {
    float best = -std::numeric_limits<float>::infinity();
    float second = best;
    bool has_kink = false;
    for_window(window, i % outputs, [&, plane = i / outputs * inputs](Index cell) {
      second = std::max(second, std::min(best, values[plane + cell]));
      best = std::max(best, values[plane + cell]);
      has_kink = has_kink || is_kink[plane + cell];
    });
    // A window of a ReLU's zeros keeps its gradient, which shows a helper that lets it through.
    if (has_kink || (best - second < margin && best != 0)) positions.push_back(i);
  }
  return positions;
}

}  // namespace lamina::validation
