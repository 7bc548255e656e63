#include <lamina/layers/concat.hpp>

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "layers/builtin/assembly.hpp"

namespace lamina {
namespace {

void list_fields(Object& /*object*/, Concat& /*settings*/) {}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  layer.reach = StepReach::own_step;
  layer.require_several_inputs();
  const Shape plane = layer.input_shapes.front().example();
  Index channels = 0;
  for (std::size_t i = 0; i < layer.input_shapes.size(); ++i) {
    if (layer.input_shapes[i].example() != plane) {
      throw InputError(
          fmt::format("it cannot join {} and {}, which differ in more than their channels; give "
                      "them one height and width, or one length, as with \"padding\": \"same\"",
                      layer.describe_input(0), layer.describe_input(i)));
    }
    channels += layer.input_shapes[i][0];
  }
  layer.output_shape = plane.batched(channels);
}

}  // namespace

LayerType concat_type() {
  return {Concat::type, settings_fields<Concat, list_fields>, resolve, make_reference_assembly};
}

}  // namespace lamina
