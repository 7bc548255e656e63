#include "layers/contract/layer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "core/layout.hpp"
#include "core/random.hpp"

namespace lamina {

Tensor draw_normal(const ParameterSpec& spec, DType dtype, Random& random) {
  return random.normal_tensor(spec.shape, dtype, spec.mean, spec.deviation);
}

const ParameterSpec& Layer::parameter(std::string_view parameter_name) const {
  const auto found = std::ranges::find(parameters, parameter_name, &ParameterSpec::name);
  if (found != parameters.end()) return *found;
  throw Error(fmt::format("the layer \"{}\" has no parameter \"{}\"", name, parameter_name));
}

const Shape& Layer::input_shape() const {
  if (input_shapes.size() != 1) {
    throw InputError(
        fmt::format("it takes one input, but \"inputs\" names {}, such as {} and {}; join them "
                    "with an add or a concat layer first",
                    input_shapes.size(), describe_input(0), describe_input(1)));
  }
  return input_shapes.front();
}

std::string Layer::describe_input(std::size_t i) const {
  return fmt::format("\"{}\" {}", input_names[i], to_string(input_shapes[i]));
}

void Layer::require_several_inputs() const {
  if (input_shapes.size() < 2) {
    throw InputError(
        fmt::format("it joins two or more layers, but reads only {}; name them all in \"inputs\"",
                    describe_input(0)));
  }
}

void Layer::require_groups(Index groups) const {
  if (input_shape()[0] % groups != 0) {
    throw InputError(fmt::format(
        "groups is {}, which must divide the {} channels of its input {}; change one of them",
        groups, input_shape()[0], describe_input(0)));
  }
}

void fail_as_impostor(const LayerConfig& config) {
  throw InputError(fmt::format(
      "\"{}\" is a built-in layer type, but these settings are another struct; rename its type",
      config.type()));
}

std::span<const std::string_view> names_of(Activation /*activation*/) {
  static constexpr std::string_view names[] = {
      "identity",   "relu", "elu",  "tanh",  "sigmoid",  "softmax",      "relu6",
      "leaky_relu", "selu", "gelu", "swish", "softplus", "hard_sigmoid", "hard_swish"};
  return names;
}

std::span<const std::string_view> names_of(WeightInit /*init*/) {
  static constexpr std::string_view names[] = {"xavier", "he"};
  return names;
}

std::span<const std::string_view> names_of(PoolMode /*mode*/) {
  static constexpr std::string_view names[] = {"max", "avg"};
  return names;
}

std::span<const std::string_view> names_of(Keep /*keep*/) {
  static constexpr std::string_view names[] = {"sequence", "last"};
  return names;
}

Lengths input_lengths(const Layer& layer, const Index* lengths) {
  const Shape& input = layer.input_shapes.front();
  const Index steps = layer.reads_ids() ? input[0] : pixels_of(input);
  const std::optional<StepMap>& map = layer.input_steps.front();
  return map ? Lengths{lengths, *map, steps} : Lengths{.steps = steps};
}

Lengths output_lengths(const Layer& layer, const Index* lengths) {
  const Index steps = pixels_of(layer.output_shape);
  return layer.output_steps ? Lengths{lengths, *layer.output_steps, steps}
                            : Lengths{.steps = steps};
}

ParameterSpec weight_spec(std::string_view name, const Defaults& rules, const Shape& shape,
                          double sparsity) {
  const auto size = static_cast<double>(shape.elements());
  const double fan_in = size / static_cast<double>(shape[0]);
  const double fan_out = size / static_cast<double>(shape[1]) / sparsity;
  const double variance = 2 / (rules.weight_init == WeightInit::he ? fan_in : fan_in + fan_out);
  return {.name = std::string(name),
          .shape = shape,
          .deviation = std::sqrt(variance),
          .l1 = rules.l1,
          .l2 = rules.l2,
          .weight_decay = rules.weight_decay};
}

void add_weight_and_bias(Layer& layer, const Defaults& rules, const Shape& weight, bool bias,
                         double sparsity) {
  const auto size = static_cast<double>(weight.elements());
  layer.parameters.push_back(weight_spec(weight_name, rules, weight, sparsity));
  if (bias) {
    layer.parameters.push_back(
        {.name = std::string(bias_name), .shape = {weight[0]}, .mean = rules.bias_init});
  }
  layer.flops = 2 * size * static_cast<double>(pixels_of(layer.output_shape));
}

}  // namespace lamina
