#include <lamina/layers/class_token.hpp>

#include <algorithm>
#include <cmath>

#include "layers/builtin/reference_maths.hpp"
#include "layers/builtin/window.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, ClassToken& settings) {
  object.optional("count", settings.count, size_from_one);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const Shape& input = layer.input_shape();
  require_sequence(input);
  const Index count = layer.settings<ClassToken>().count;
  layer.output_shape = {input[0], count + input[1]};
  // They start on the scale of an embedding's rows.
  layer.parameters = {{.name = std::string(weight_name),
                       .shape = {count, input[0]},
                       .deviation = 1 / std::sqrt(input[0])}};
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    const auto& in = this->in_;
    in.each_plane([&](Index plane) {
      T* steps = step.output() + plane * this->out_.pixels;
      for (Index t = 0; t < count_; ++t) {
        steps[t] = step.parameter(weight_name)[t * in.channels + plane % in.channels];
      }
      std::copy_n(step.input() + plane * in.pixels, in.pixels, steps + count_);
    });
  }

  void backward(Operands<T> step) const override {
    const auto& in = this->in_;
    const auto& out = this->out_;
    in.each_channel([&](Index c) {
      for (Index t = 0; t < count_; ++t) {
        double sum = 0;
        for (Index n = 0; n < in.batch; ++n) sum += step.output_gradient()[out.at(n, c, t)];
        step.gradient(weight_name)[t * in.channels + c] = static_cast<T>(sum);
      }
    });
    if (!this->request_.input_gradient) return;
    in.each_plane([&](Index plane) {
      std::copy_n(step.output_gradient() + plane * out.pixels + count_, in.pixels,
                  step.input_gradient() + plane * in.pixels);
    });
  }

  Index count_ = this->out_.pixels - this->in_.pixels;
};

}  // namespace

LayerType class_token_type() {
  return {ClassToken::type, settings_fields<ClassToken, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
