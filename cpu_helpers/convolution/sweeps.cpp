#include "cpu_helpers/convolution/sweeps.hpp"

#include <algorithm>
#include <numeric>

namespace lamina::cpu {
namespace {

SweepAxis forward_axis(const WindowAxis& axis) {
  return {.outputs = axis.output,
          .taps = axis.kernel,
          .spacing = axis.dilation,
          .corners = {-axis.before, axis.stride, axis.input},
          .kernel = {0, 1, axis.kernel},
          .destination = {0, 1, axis.output}};
}

/// The inputs at phase, phase + stride and so on all meet the same taps, so their gradient is a
/// sweep of stride 1 over the output's gradient, with those taps in reverse. No zero is multiplied.
SweepAxis backward_axis(const WindowAxis& axis, Index phase) {
  const Index common = std::gcd(axis.stride, axis.dilation);
  const Index tap_step = axis.stride / common;
  const auto distance = [&](Index tap) { return phase + axis.before - tap * axis.dilation; };
  Index last = axis.kernel - 1;
  while (last >= 0 && distance(last) % axis.stride != 0) --last;
  return {.outputs = ceil_div(axis.input - phase, axis.stride),
          .taps = last < 0 ? 0 : last / tap_step + 1,
          .spacing = axis.dilation / common,
          .corners = {distance(last) / axis.stride, 1, axis.output},
          .kernel = {last, -tap_step, axis.kernel},
          .destination = {phase, axis.stride, axis.input}};
}

/// A few channels fill too little of a cache line to gain from channels-last, so a first layer
/// reads the images as they are.
Layout input_layout(const HelperRequest& request) {
  constexpr Index few_channels = 4;
  const bool as_is = request.layer->input_shape()[0] <= few_channels && !request.input_gradient &&
                     !is_transposed(*request.layer) && groups_of(*request.layer) == 1;
  return as_is ? request.input_layout : Layout::nhwc;
}

}  // namespace

Sweep forward_sweep(const HelperRequest& request) {
  const Layer& layer = *request.layer;
  const Shape& weight = layer.parameter(weight_name).shape;
  const Index groups = is_transposed(layer) ? 1 : groups_of(layer);
  return {.rows = forward_axis(window_of(layer).rows),
          .columns = forward_axis(window_of(layer).columns),
          .batch = request.batch,
          .groups = groups,
          .source_channels = weight[1],
          .source_layout = input_layout(request),
          .destination_channels = weight[0] / groups,
          .source_weight_stride = window_of(layer).taps(),
          .destination_weight_stride = weight[1] * window_of(layer).taps()};
}

std::vector<Sweep> backward_sweeps(const HelperRequest& request) {
  const Sweep forward = forward_sweep(request);
  const auto& [rows, columns] = window_of(*request.layer);
  std::vector<Sweep> sweeps;
  for (Index y = 0; y < std::min(rows.stride, rows.input); ++y) {
    for (Index x = 0; x < std::min(columns.stride, columns.input); ++x) {
      sweeps.push_back({.rows = backward_axis(rows, y),
                        .columns = backward_axis(columns, x),
                        .batch = request.batch,
                        .groups = forward.groups,
                        .source_channels = forward.destination_channels,
                        .destination_channels = forward.source_channels,
                        .source_weight_stride = forward.destination_weight_stride,
                        .destination_weight_stride = forward.source_weight_stride});
    }
  }
  return sweeps;
}

}  // namespace lamina::cpu
