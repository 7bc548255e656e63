#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "layers/custom/adapters.hpp"

namespace lamina {

struct detail::SetupState {
  Layer& layer;
  Defaults defaults;
};

namespace {

void check_not_empty(std::string_view parameter, const Shape& shape) {
  if (shape.elements() > 0) return;
  throw InputError(fmt::format("the parameter \"{}\" of {} holds no value; give sizes from 1",
                               parameter, to_string(shape)));
}

InitialValues initial_weights(std::string_view name, const Shape& shape, WeightInit init) {
  check_not_empty(name, shape);
  if (shape.rank() < 2) {
    throw InputError(
        fmt::format("weight_init needs a shape of [outputs, inputs, ...], but the weight \"{}\" is "
                    "{}; give it initial values",
                    name, to_string(shape)));
  }
  const auto size = static_cast<double>(shape.elements());
  const double fan_in = size / static_cast<double>(shape[0]);
  const double fan_out = size / static_cast<double>(shape[1]);
  return {.deviation = std::sqrt(2 / (init == WeightInit::he ? fan_in : fan_in + fan_out))};
}

void check_output(const Shape& shape) {
  if (shape.rank() >= 1 && shape.rank() <= 3 && shape.elements() > 0) return;
  throw InputError(
      fmt::format("its setup gives the output shape {}; it must give that of one example, as "
                  "[channels, height, width], [channels, steps] or [features], with sizes from 1",
                  to_string(shape)));
}

}  // namespace

const Shape& LayerSetup::input() const { return state_->layer.input_shape(); }
std::span<const Shape> LayerSetup::inputs() const { return state_->layer.input_shapes; }
Defaults& LayerSetup::defaults() { return state_->defaults; }
void LayerSetup::couple_examples() { state_->layer.couples_examples = true; }
void LayerSetup::set_flops(double flops) { state_->layer.flops = flops; }

void LayerSetup::add_weight(std::string_view name, const Shape& shape,
                            const std::optional<InitialValues>& initial) {
  const Defaults& rules = state_->defaults;
  add_parameter(name, shape, initial ? *initial : initial_weights(name, shape, rules.weight_init));
  ParameterSpec& weight = state_->layer.parameters.back();
  weight.l1 = rules.l1;
  weight.l2 = rules.l2;
  weight.weight_decay = rules.weight_decay;
}

void LayerSetup::add_parameter(std::string_view name, const Shape& shape,
                               const InitialValues& initial) {
  std::vector<ParameterSpec>& parameters = state_->layer.parameters;
  custom::check_name("parameter", name);
  check_not_empty(name, shape);
  if (std::ranges::find(parameters, name, &ParameterSpec::name) != parameters.end()) {
    throw InputError(fmt::format("it has two parameters named \"{}\"; rename one", name));
  }
  if (!std::isfinite(initial.mean) || !std::isfinite(initial.deviation) || initial.deviation < 0) {
    throw InputError(
        fmt::format("the parameter \"{}\" starts with the mean {} and the deviation {}; give "
                    "finite numbers, and a deviation of at least 0",
                    name, initial.mean, initial.deviation));
  }
  parameters.push_back({.name = std::string(name),
                        .shape = shape,
                        .mean = initial.mean,
                        .deviation = initial.deviation});
}

void custom::resolve(const detail::CustomType& type, Layer& layer, const Defaults& defaults) {
  check_struct(type, layer.config);
  detail::SetupState state{layer, defaults};
  LayerSetup setup(state);
  try {
    layer.output_shape = type.setup(layer.config, setup);
  } catch (const std::exception& error) {
    throw InputError(error.what());  // the kind of error that gains the layer's place
  }
  check_output(layer.output_shape);
}

}  // namespace lamina
