#include <lamina/layers/multiply.hpp>

#include <fmt/core.h>

#include <vector>

#include <lamina/error.hpp>
#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

void list_fields(Object& /*object*/, Multiply& /*settings*/) {}

/// Whether `factors` has one value for each channel of `values`.
bool serves_every_position(const Shape& factors, const Shape& values) {
  return factors == Shape{values[0]} || (values.rank() == 3 && factors == Shape{values[0], 1, 1});
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.require_several_inputs();
  const std::vector<Shape>& inputs = layer.input_shapes;
  if (inputs.size() > 2) {
    throw InputError(
        fmt::format("it takes two inputs, but \"inputs\" names {}; multiply them two at a time",
                    inputs.size()));
  }
  if (inputs[1] != inputs[0] && !serves_every_position(inputs[1], inputs[0])) {
    throw InputError(fmt::format(
        "it cannot multiply {} by {}; {}", layer.describe_input(0), layer.describe_input(1),
        serves_every_position(inputs[0], inputs[1])
            ? "name the factors of the channels second"
            : "give them one shape, or give the second one value for each channel"));
  }
  // Factors that serve every step may come from any of them.
  layer.reach = inputs[1] == inputs[0] ? StepReach::own_step : StepReach::any_steps;
  layer.output_shape = inputs[0];
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    this->out_.each_value(
        [&](Index i) { step.output()[i] = step.input(0)[i] * step.input(1)[i / sharers_]; });
  }

  void backward(Operands<T> step) const override {
    const auto& out = this->out_;
    const T* upstream = step.output_gradient();
    if (T* gradient = step.input_gradient(0)) {
      out.each_value([&](Index i) { gradient[i] = upstream[i] * step.input(1)[i / sharers_]; });
    }
    if (T* gradient = step.input_gradient(1)) {
      reference::in_parallel(out.threads, out.size() / sharers_, sharers_, [&](Index factor) {
        double sum = 0;
        for (Index i = factor * sharers_; i < (factor + 1) * sharers_; ++i) {
          sum += static_cast<double>(upstream[i]) * step.input(0)[i];
        }
        gradient[factor] = static_cast<T>(sum);
      });
    }
  }

  /// How many values of the first input each value of the second multiplies.
  Index sharers_ = this->layer_.output_shape.elements() / this->layer_.input_shapes[1].elements();
};

}  // namespace

LayerType multiply_type() {
  return {Multiply::type, settings_fields<Multiply, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
