#include <lamina/layers/dropout.hpp>

#include "layers/builtin/dropout_mask.hpp"
#include "layers/builtin/reference_maths.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Dropout& settings) {
  object.optional("rate", settings.rate, zero_to_below_one);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.reach = StepReach::own_step;
  layer.output_shape = layer.input_shape();
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override { apply_mask(step, step.input(), step.output()); }

  void backward(Operands<T> step) const override {
    apply_mask(step, step.output_gradient(), step.input_gradient());
  }

  void apply_mask(Operands<T> step, const T* from, T* to) const {
    const bool training = this->request_.mode == Mode::training;
    const DropoutMask mask(this->request_.seed, this->layer_.index,
                           training ? this->layer_.template settings<Dropout>().rate : 0);
    const auto& in = this->in_;
    const bool by_step = is_sequence(this->layer_.output_shape);
    for (Index n = 0; n < in.batch; ++n) {
      const std::uint64_t key = mask.key(step.iteration(), step.first_example() + n);
      for (Index c = 0; c < in.channels; ++c) {
        for (Index p = 0; p < in.pixels; ++p) {
          const Index position =
              by_step ? (step.first_step() + p) * in.channels + c : c * in.pixels + p;
          to[in.at(n, c, p)] = from[in.at(n, c, p)] * static_cast<T>(mask.factor(key, position));
        }
      }
    }
  }
};

}  // namespace

LayerType dropout_type() {
  return {Dropout::type, settings_fields<Dropout, list_fields>, resolve, make_reference<Reference>};
}

}  // namespace lamina
