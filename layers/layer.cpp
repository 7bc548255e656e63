#include "layers/layer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "core/layout.hpp"
#include "core/text.hpp"

namespace lamina {

const Shape& Layer::input_shape() const {
  if (input_shapes.size() != 1) {
    throw InputError(
        fmt::format("it takes one input, but \"inputs\" names {}", input_shapes.size()));
  }
  return input_shapes.front();
}

std::vector<std::string_view> layer_type_names() {
  std::vector<std::string_view> names;
  for (const LayerType& type : layer_types()) names.push_back(type.name);
  return names;
}

const LayerType& layer_type(std::string_view name) {
  const auto found = std::ranges::find(layer_types(), name, &LayerType::name);
  if (found == layer_types().end()) {
    throw InputError(unknown_name("layer type", name, layer_type_names()));
  }
  return *found;
}

std::span<const std::string_view> names_of(Activation /*activation*/) {
  static constexpr std::string_view names[] = {"identity", "relu",    "elu",
                                               "tanh",     "sigmoid", "softmax"};
  return names;
}

std::span<const std::string_view> names_of(WeightInit /*init*/) {
  static constexpr std::string_view names[] = {"xavier", "he"};
  return names;
}

void add_weight_and_bias(Layer& layer, const Defaults& rules, const Shape& weight, bool bias,
                         double stride_area) {
  const auto size = static_cast<double>(weight.elements());
  const double fan_in = size / static_cast<double>(weight[0]);
  const double fan_out = size / static_cast<double>(weight[1]) / stride_area;
  const double variance = 2 / (rules.weight_init == WeightInit::he ? fan_in : fan_in + fan_out);
  layer.parameters.push_back({.name = "weight",
                              .shape = weight,
                              .deviation = std::sqrt(variance),
                              .l1 = rules.l1,
                              .l2 = rules.l2,
                              .weight_decay = rules.weight_decay});
  if (bias) {
    layer.parameters.push_back({.name = "bias", .shape = {weight[0]}, .mean = rules.bias_init});
  }
  layer.flops = 2 * size * static_cast<double>(pixels_of(layer.output_shape));
}

}  // namespace lamina
