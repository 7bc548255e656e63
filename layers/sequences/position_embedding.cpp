#include <lamina/layers/position_embedding.hpp>

#include <algorithm>
#include <cmath>

#include "layers/builtin/reference_maths.hpp"
#include "layers/builtin/window.hpp"

namespace lamina {
namespace {

void list_fields(Object& /*object*/, PositionEmbedding& /*settings*/) {}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const Shape& input = layer.input_shape();
  require_sequence(input);
  layer.output_shape = input;
  layer.reach = StepReach::own_step;
  layer.most_steps = input[1];
  // They start on the scale of an embedding's rows.
  layer.parameters = {{.name = std::string(weight_name),
                       .shape = {input[1], input[0]},
                       .deviation = 1 / std::sqrt(input[0])}};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    const T* weight = step.parameter(weight_name);
    for_values(step, [&](Index i, Index row_value) {
      step.output()[i] = step.input()[i] + weight[row_value];
    });
  }

  void backward(Operands<T> step) const override {
    T* gradient = step.gradient(weight_name);
    std::fill_n(gradient, this->layer_.parameter(weight_name).shape.elements(), T{0});
    for_values(step,
               [&](Index i, Index row_value) { gradient[row_value] += step.output_gradient()[i]; });
    if (this->request_.input_gradient) {
      std::copy_n(step.output_gradient(), this->in_.size(), step.input_gradient());
    }
  }

  /// Calls `visit(position in the batch, position in the weight)` for the real steps.
  template <class Visit>
  void for_values(Operands<T> step, const Visit& visit) const {
    const auto& in = this->in_;
    const Lengths lengths = input_lengths(this->layer_, step.lengths());
    for (Index n = 0; n < in.batch; ++n) {
      for (Index t = 0; t < lengths[n]; ++t) {
        const Index row = step.first_step() + t;
        for (Index c = 0; c < in.channels; ++c) visit(in.at(n, c, t), row * in.channels + c);
      }
    }
  }
};

}  // namespace

LayerType position_embedding_type() {
  return {PositionEmbedding::type, settings_fields<PositionEmbedding, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
