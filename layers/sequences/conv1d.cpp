#include <lamina/layers/conv1d.hpp>

#include "layers/builtin/convolution.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Conv1D& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  object.required("kernel", settings.kernel, size_from_one);
  object.optional("stride", settings.stride, size_from_one);
  object.optional("padding", settings.padding);
  object.optional("dilation", settings.dilation, size_from_one);
  object.optional("groups", settings.groups, size_from_one);
  object.optional("bias", settings.bias);
  object.optional("activation", settings.activation);
  weight_fields(object, settings);
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Conv1D>();
  slide_along_steps(layer, settings.kernel, settings.stride, settings.padding, settings.dilation);
  check_filters(layer, settings.n_out, settings.groups);
  layer.output_shape = {settings.n_out, window_of(layer).columns.output};
  layer.activation = settings.activation.value_or(defaults.activation);
  add_weight_and_bias(layer, settings, defaults,
                      {settings.n_out, layer.input_shape()[0] / settings.groups, settings.kernel},
                      static_cast<double>(settings.stride * settings.groups));
}

}  // namespace

LayerType conv1d_type() {
  return {Conv1D::type, settings_fields<Conv1D, list_fields>, resolve, make_reference_convolution};
}

}  // namespace lamina
