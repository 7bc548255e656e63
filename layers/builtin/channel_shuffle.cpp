#include <lamina/layers/channel_shuffle.hpp>

#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, ChannelShuffle& settings) {
  object.required("groups", settings.groups, size_from_one);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.require_groups(layer.settings<ChannelShuffle>().groups);
  layer.output_shape = layer.input_shape();
  layer.reach = StepReach::own_step;
}

template <class T>
class Reference final : public reference::ReferenceHelper<T> {
  using reference::ReferenceHelper<T>::ReferenceHelper;

  void forward(Operands<T> step) const override {
    this->out_.each_value([&](Index i) { step.output()[i] = step.input()[source_of(i)]; });
  }

  void backward(Operands<T> step) const override {
    this->out_.each_value(
        [&](Index i) { step.input_gradient()[source_of(i)] = step.output_gradient()[i]; });
  }

  [[nodiscard]] Index source_of(Index i) const {
    const auto& in = this->in_;
    const Index groups = this->layer_.template settings<ChannelShuffle>().groups;
    const Index channel = i / in.pixels % in.channels;
    return in.at(i / in.pixels / in.channels,
                 channel % groups * (in.channels / groups) + channel / groups, i % in.pixels);
  }
};

}  // namespace

LayerType channel_shuffle_type() {
  return {ChannelShuffle::type, settings_fields<ChannelShuffle, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
