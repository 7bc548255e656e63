#pragma once

// What the convolutions share.

#include <lamina/layers/conv_transpose2d.hpp>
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
void check_filter_size(const Window& window, Index channels);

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

/// A transposed convolution runs as the one whose input gradient it computes. Their images change
/// places, and so do their forward passes and their input gradients.
[[nodiscard]] inline bool is_transposed(const Layer& layer) {
  return layer.built_in_type() == ConvTranspose2D::type;
}

/// Of a resolved convolution. A depthwise one has a group for each input channel.
[[nodiscard]] inline Index groups_of(const Layer& layer) {
  return layer.input_shape()[0] / layer.parameter(weight_name).shape[1];
}

/// For the reference, which unrolls an image into a matrix of patches, with a row for each channel
/// and tap, and a column for each place of the window. Calls `visit(position in the patches,
/// position in the image)` for one row, but not for the padding.
template <class Visit>
void for_each_patch_cell(const Window& window, Index tap, const Visit& visit) {
  const auto& [rows, columns] = window;
  const Index channel = tap / columns.kernel / rows.kernel;
  const Index top = tap / columns.kernel % rows.kernel * rows.dilation - rows.before;
  const Index left = tap % columns.kernel * columns.dilation - columns.before;
  for (Index i = 0; i < rows.output; ++i) {
    for (Index j = 0; j < columns.output; ++j) {
      const Index y = top + i * rows.stride;
      const Index x = left + j * columns.stride;
      if (y < 0 || y >= rows.input || x < 0 || x >= columns.input) continue;
      visit((tap * rows.output + i) * columns.output + j,
            (channel * rows.input + y) * columns.input + x);
    }
  }
}

[[nodiscard]] HelperChoice make_reference_convolution(const HelperRequest& request);

}  // namespace lamina
