#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "cpu_helpers/column_totals.hpp"
#include "cpu_helpers/correlation.hpp"
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/weight_gradient.hpp"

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
  const bool as_is = request.layer->input_shape()[0] <= few_channels && !request.input_gradient;
  return as_is ? request.input_layout : Layout::nhwc;
}

Sweep forward_sweep(const HelperRequest& request) {
  const Layer& layer = *request.layer;
  return {.rows = forward_axis(layer.window.rows),
          .columns = forward_axis(layer.window.columns),
          .batch = request.batch,
          .source_channels = layer.input_shape()[0],
          .source_layout = input_layout(request),
          .destination_channels = layer.output_shape[0],
          .source_weight_stride = layer.window.taps(),
          .destination_weight_stride = layer.input_shape()[0] * layer.window.taps()};
}

Sweep backward_sweep(const HelperRequest& request, Index row_phase, Index column_phase) {
  const Sweep forward = forward_sweep(request);
  return {.rows = backward_axis(request.layer->window.rows, row_phase),
          .columns = backward_axis(request.layer->window.columns, column_phase),
          .batch = request.batch,
          .source_channels = forward.destination_channels,
          .destination_channels = forward.source_channels,
          .source_weight_stride = forward.destination_weight_stride,
          .destination_weight_stride = forward.source_weight_stride};
}

template <class T>
class Convolution final : public ChannelsLastHelper<T> {
 public:
  Convolution(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        activation_(fuse_activation(request, this->needs_)),
        forward_(this->kernels_, forward_sweep(request), activation_, request.threads,
                 this->needs_.forward_scratch_bytes) {
    this->needs_.input_layout = input_layout(request);
    this->needs_.backward_reads_input = true;
    this->needs_.algorithm = "direct";
    if (request.backward) plan_backward(request);
  }

 private:
  /// The parts run one after another, so they share one scratch.
  void plan_backward(const HelperRequest& request) {
    const Layer& layer = *request.layer;
    const auto plan = [&](const auto& make) {
      std::size_t bytes = 0;
      make(bytes);
      this->needs_.backward_scratch_bytes = std::max(this->needs_.backward_scratch_bytes, bytes);
    };
    const RowTasks outputs(request.batch * pixels_of(layer.output_shape), layer.output_shape[0],
                           request.threads);
    plan([&](auto& bytes) { epilogue_.emplace(this->kernels_, activation_, outputs, bytes); });
    plan([&](auto& bytes) {
      weight_gradient_.emplace(this->kernels_, forward_sweep(request), request.threads, bytes);
    });
    if (!request.input_gradient) return;
    const auto& [rows, columns] = layer.window;
    for (Index y = 0; y < std::min(rows.stride, rows.input); ++y) {
      for (Index x = 0; x < std::min(columns.stride, columns.input); ++x) {
        const Sweep sweep = backward_sweep(request, y, x);
        plan([&](auto& bytes) {
          phases_.emplace_back(this->kernels_, sweep, Activation::identity, request.threads, bytes);
        });
      }
    }
  }

  void forward(Operands<T> step) const override {
    forward_.run(step.input(), step.parameter(0), step.parameter(1), step.output(), step.scratch());
  }

  void backward(Operands<T> step) const override {
    T* upstream = step.output_gradient();
    epilogue_->run(step.output(), upstream, step.gradient(1), step.scratch());
    weight_gradient_->run(step.input(), upstream, step.gradient(0), step.scratch());
    for (const Correlation<T>& phase : phases_) {
      phase.run(upstream, step.parameter(0), nullptr, step.input_gradient(), step.scratch());
    }
  }

  Activation activation_;
  Correlation<T> forward_;
  std::optional<BiasActivationBackward<T>> epilogue_;
  std::optional<WeightGradient<T>> weight_gradient_;
  std::vector<Correlation<T>> phases_;
};

/// Bands hold their padding, which a vast dilation or padding could make larger than memory.
bool is_mostly_padding(const Window& window) {
  const auto padded = [](const WindowAxis& axis) {
    return static_cast<double>(axis.input + axis.before + axis.after);
  };
  const auto image = static_cast<double>(window.rows.input * window.columns.input);
  return padded(window.rows) * padded(window.columns) > 64 * image + 0x1p16;
}

}  // namespace

HelperChoice make_conv2d(const HelperRequest& request, const InstructionSet& set) {
  if (is_mostly_padding(request.layer->window)) {
    return Declined{"the padded input is over 64 times the size of the input"};
  }
  return make_helper<Convolution>(request, set);
}

}  // namespace lamina::cpu
