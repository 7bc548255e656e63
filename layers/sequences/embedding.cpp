#include <lamina/layers/embedding.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Embedding& settings) {
  object.required("vocabulary", settings.vocabulary, size_from_one);
  object.required("n_out", settings.n_out, size_from_one);
  object.optional("deviation", settings.deviation, non_negative);
  object.optional("lazy", settings.lazy);
  object.optional("l1", settings.l1, non_negative);
  object.optional("l2", settings.l2, non_negative);
  object.optional("weight_decay", settings.weight_decay, non_negative);
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Embedding>();
  if (layer.input_shape().rank() != 1 || layer.inputs.front() >= 0) {
    throw InputError(fmt::format(
        "it takes the network's input as [T] ids, but reads {}; make it the first layer, and give "
        "network.input one size",
        layer.describe_input(0)));
  }
  layer.output_shape = {settings.n_out, layer.input_shape()[0]};
  layer.vocabulary = settings.vocabulary;
  layer.reach = StepReach::own_step;
  layer.parameters = {{.name = std::string(weight_name),
                       .shape = {settings.vocabulary, settings.n_out},
                       .deviation = settings.deviation.value_or(1 / std::sqrt(settings.n_out)),
                       .l1 = settings.l1.value_or(defaults.l1),
                       .l2 = settings.l2.value_or(defaults.l2),
                       .weight_decay = settings.weight_decay.value_or(defaults.weight_decay),
                       .is_lazy = settings.lazy}};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    const T* weight = step.parameter(weight_name);
    for_values(step,
               [&](Index output, Index row_value) { step.output()[output] = weight[row_value]; });
  }

  void backward(Operands<T> step) const override {
    T* gradient = step.gradient(weight_name);
    std::fill_n(gradient, this->layer_.vocabulary * this->out_.channels, T{0});
    for_values(step, [&](Index output, Index row_value) {
      gradient[row_value] += step.output_gradient()[output];
    });
  }

  /// Calls `visit(position in the output, position in the weight)`.
  template <class Visit>
  void for_values(Operands<T> step, const Visit& visit) const {
    const auto& out = this->out_;
    for (Index n = 0; n < out.batch; ++n) {
      for (Index t = 0; t < out.pixels; ++t) {
        const Index id = step.ids()[n * out.pixels + t];
        for (Index c = 0; c < out.channels; ++c) visit(out.at(n, c, t), id * out.channels + c);
      }
    }
  }
};

}  // namespace

LayerType embedding_type() {
  return {Embedding::type, settings_fields<Embedding, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
