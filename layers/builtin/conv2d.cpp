#include <lamina/layers/conv2d.hpp>

#include "layers/builtin/convolution.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Conv2D& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  convolution_fields(object, settings);
  object.optional("groups", settings.groups, size_from_one);
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Conv2D>();
  resolve_convolution(layer, settings, defaults, settings.n_out, settings.groups);
}

}  // namespace

LayerType conv2d_type() {
  return {Conv2D::type, settings_fields<Conv2D, list_fields>, resolve, make_reference_convolution};
}

}  // namespace lamina
