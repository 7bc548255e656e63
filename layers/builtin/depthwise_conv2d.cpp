#include <lamina/layers/depthwise_conv2d.hpp>

#include "layers/builtin/convolution.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, DepthwiseConv2D& settings) {
  object.optional("multiplier", settings.multiplier, size_from_one);
  convolution_fields(object, settings);
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<DepthwiseConv2D>();
  const Index channels = layer.input_shape()[0];
  resolve_convolution(layer, settings, defaults, channels * settings.multiplier, channels);
}

}  // namespace

LayerType depthwise_conv2d_type() {
  return {DepthwiseConv2D::type, settings_fields<DepthwiseConv2D, list_fields>, resolve,
          make_reference_convolution};
}

}  // namespace lamina
