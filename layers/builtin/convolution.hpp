#pragma once

// What the convolutions share.

#include "layers/builtin/window.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {

/// The keys of those for images, apart from those that count channels.
template <class Settings>
void convolution_fields(Object& object, Settings& settings) {
  object.required("kernel", settings.kernel);
  object.optional("stride", settings.stride);
  object.optional("padding", settings.padding);
  object.optional("dilation", settings.dilation);
  object.optional("bias", settings.bias);
  object.optional("activation", settings.activation);
  weight_fields(object, settings);
}

/// Throws InputError unless `groups` divides the channels on both sides, and a filter is within its
/// limit.
void check_filters(const Layer& layer, Index n_out, Index groups);

template <class Settings>
void resolve_convolution(Layer& layer, const Settings& settings, const Defaults& defaults,
                         Index n_out, Index groups) {
  const Shape& input = layer.input_shape();
  layer.geometry =
      slide_window(input, settings.kernel, settings.stride, settings.padding, settings.dilation);
  check_filters(layer, n_out, groups);
  layer.output_shape = window_of(layer).output_shape(n_out);
  layer.activation = settings.activation.value_or(defaults.activation);
  add_weight_and_bias(layer, settings, defaults,
                      {n_out, input[0] / groups, settings.kernel.rows, settings.kernel.columns},
                      static_cast<double>(settings.stride.rows * settings.stride.columns) *
                          static_cast<double>(groups));
}

/// Of a resolved convolution. A depthwise one has a group for each input channel.
[[nodiscard]] inline Index groups_of(const Layer& layer) {
  return layer.input_shape()[0] / layer.parameter(weight_name).shape[1];
}

[[nodiscard]] HelperChoice make_reference_convolution(const HelperRequest& request);

}  // namespace lamina
