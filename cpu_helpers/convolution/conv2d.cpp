// The conv1d, conv2d and depthwise_conv2d layers.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <type_traits>
#include <vector>

#include <lamina/layers/batch_norm.hpp>
#include "cpu_helpers/bfloat16/pair_passes.hpp"
#include "cpu_helpers/convolution/convolution_passes.hpp"
#include "cpu_helpers/convolution/winograd_tiles.hpp"
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/column_totals.hpp"
#include "cpu_helpers/rounding.hpp"
#include "layers/builtin/batch_norm.hpp"
#include "layers/builtin/convolution.hpp"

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
                     groups_of(*request.layer) == 1;
  return as_is ? request.input_layout : Layout::nhwc;
}

Sweep forward_sweep(const HelperRequest& request) {
  const Layer& layer = *request.layer;
  const Index groups = groups_of(layer);
  const Index inputs = layer.input_shape()[0] / groups;
  return {.rows = forward_axis(window_of(layer).rows),
          .columns = forward_axis(window_of(layer).columns),
          .batch = request.batch,
          .groups = groups,
          .source_channels = inputs,
          .source_layout = input_layout(request),
          .destination_channels = layer.output_shape[0] / groups,
          .source_weight_stride = window_of(layer).taps(),
          .destination_weight_stride = inputs * window_of(layer).taps()};
}

/// The sweeps that give the input's gradient: one for each phase of the stride.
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

/// How one pass runs. It follows from shapes alone, so that results repeat.
template <class T>
class Algorithm {
 public:
  /// The forward pass decides whether the layer runs on a unit for bfloat16.
  Algorithm(const HelperRequest& request, const InstructionSet& set)
      : Algorithm(request, set.kernels<T>(), forward_sweep(request), nullptr) {
    const Bfloat16Unit* unit = is_depthwise_ ? nullptr : unit_for(request, set, pass_.sweep);
    if (unit == nullptr || (points_ && !unit->beats_winograd)) return;
    unit_ = unit;
    points_.reset();
    pass_.sweep.source_layout = Layout::nhwc;
  }

  /// That of one of the sweeps that give the input's gradient.
  [[nodiscard]] Algorithm of_phase(const HelperRequest& request, const Sweep& sweep) const {
    return {request, pass_.kernels, sweep, unit_};
  }

  [[nodiscard]] const Sweep& sweep() const { return pass_.sweep; }
  [[nodiscard]] bool rounds_its_operands() const { return unit_ != nullptr; }
  [[nodiscard]] bool rounds_its_weights() const { return !is_depthwise_; }

  [[nodiscard]] std::string name() const {
    if (unit_ != nullptr) return std::string(unit_->name);
    if (!points_) return is_depthwise_ ? "depthwise" : "direct";
    return fmt::format("Winograd {}x{}", points_->rows - pass_.sweep.rows.taps + 1,
                       points_->columns - pass_.sweep.columns.taps + 1);
  }

  [[nodiscard]] std::unique_ptr<Filter<T>> filter() const {
    if constexpr (std::is_same_v<T, float>) {
      // A phase with no taps only writes zeros.
      if (unit_ != nullptr && pass_.sweep.taps() > 0) return make_pair_filter(pass_, *unit_);
    }
    if (points_) return make_winograd_filter(pass_, *points_);
    return is_depthwise_ ? make_depthwise_filter(pass_) : make_direct_filter(pass_);
  }

  /// The direct filter that repeats a pass in which Winograd's method met NaN or infinity. It is
  /// null if `filter` is direct already.
  [[nodiscard]] std::unique_ptr<Filter<T>> exact_filter() const {
    return points_ ? make_direct_filter(pass_) : nullptr;
  }

  [[nodiscard]] std::unique_ptr<FilterGradient<T>> gradient() const {
    if constexpr (std::is_same_v<T, float>) {
      if (unit_ != nullptr) return make_pair_gradient(pass_, *unit_);
    }
    if (points_) return make_winograd_gradient(pass_, *points_);
    return is_depthwise_ ? make_depthwise_gradient(pass_) : make_direct_gradient(pass_);
  }

 private:
  Algorithm(const HelperRequest& request, const Kernels<T>& kernels, const Sweep& sweep,
            const Bfloat16Unit* unit)
      : pass_{kernels, sweep, request.threads, request.only_predicts(), request.precision},
        is_depthwise_(sweep.groups > 1 && sweep.groups == request.layer->input_shape()[0]),
        unit_(unit) {
    // A prediction must not depend on the size of its batch.
    Sweep typical = sweep;
    if (request.only_predicts()) typical.batch = 1;
    const Window& window = window_of(*request.layer);
    if (unit == nullptr && window.rows.stride == 1 && window.columns.stride == 1) {
      points_ = choose_winograd<T>(typical, kernels.lanes);
    }
  }

  PassRequest<T> pass_;
  bool is_depthwise_;
  const Bfloat16Unit* unit_;
  std::optional<WinogradPoints> points_;
};

template <class T>
class Convolution : public ChannelsLastHelper<T> {
 protected:
  Convolution(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        algorithm_(request, set),
        rounding_(this->kernels_,
                  algorithm_.rounds_its_operands() ? Precision::full : request.precision,
                  request.threads),
        epilogue_(request, this->kernels_, Fusion::Reach::batch_norm, this->needs_) {
    this->needs_.input_layout = algorithm_.sweep().source_layout;
    this->needs_.algorithm = rounding_.describe(algorithm_.name());
    if (auto exact = algorithm_.exact_filter()) {
      exact_.emplace(std::move(exact), this->needs_.forward_scratch_bytes);
    }
  }

  /// Call it last, because the passes take their scratch from the start.
  [[nodiscard]] RoundedOperands<T> plan_operands(const HelperRequest& request, bool input,
                                                 bool weight, std::size_t& scratch_bytes) const {
    const Sweep& sweep = algorithm_.sweep();
    return {rounding_, input ? request.batch * request.layer->input_shape().elements() : 0,
            weight && !algorithm_.rounds_its_weights() ? sweep.groups * sweep.group_weights() : 0,
            scratch_bytes};
  }

  Algorithm<T> algorithm_;
  Rounding<T> rounding_;
  Epilogue<T> epilogue_;
  /// Winograd's transforms would turn one infinity into a whole tile of NaN.
  std::optional<PackingFilter<T>> exact_;
};

/// Packs its weights once, with any batch norm that follows folded into them.
template <class T>
class InferenceConvolution final : public Convolution<T> {
 public:
  InferenceConvolution(const HelperRequest& request, const InstructionSet& set)
      : Convolution<T>(request, set),
        channels_(request.layer->output_shape[0]),
        filter_(this->algorithm_.filter()),
        packed_(this->needs_.prepared_bytes, filter_->packed_size()),
        scales_(this->needs_.prepared_bytes, channels_),
        bias_(this->needs_.prepared_bytes, channels_) {
    std::size_t& scratch_bytes = this->needs_.forward_scratch_bytes;
    scratch_bytes = std::max(scratch_bytes, filter_->scratch_bytes());
    operands_ = this->plan_operands(request, true, true, scratch_bytes);
  }

 private:
  void prepare(Operands<T> step) const override {
    T* scales = scales_.in(step.prepared());
    T* bias = bias_.in(step.prepared());
    const Layer* norm = this->epilogue_.fusion().batch_norm;
    for (Index c = 0; c < channels_; ++c) {
      scales[c] = 1;
      bias[c] = step.parameter(bias_name) == nullptr ? 0 : step.parameter(bias_name)[c];
      if (norm == nullptr) continue;
      const auto of_norm = [&](std::string_view name) -> double {
        return step.follower_parameter(name)[c];
      };
      const double variance = of_norm(batch_norm::running_var) + norm->settings<BatchNorm>().eps;
      const double scale = of_norm(batch_norm::weight) / std::sqrt(variance);
      scales[c] = static_cast<T>(scale);
      bias[c] = static_cast<T>((bias[c] - of_norm(batch_norm::running_mean)) * scale +
                               of_norm(batch_norm::bias));
    }
    filter_->pack(operands_.weight(step), scales, packed_.in(step.prepared()), step.scratch());
  }

  void forward(Operands<T> step) const override {
    const T* input = operands_.input(step);
    this->epilogue_.forward(step, bias_.in(step.prepared()), [&](const Finish<T>& finish) {
      if (filter_->run(input, packed_.in(step.prepared()), finish, step.scratch())) return;
      this->exact_->run(input, operands_.weight(step), scales_.in(step.prepared()), finish,
                        step.scratch());
    });
  }

  void backward(Operands<T> /*step*/) const override {}

  Index channels_;
  std::unique_ptr<Filter<T>> filter_;
  Slot<T> packed_;
  Slot<T> scales_;
  Slot<T> bias_;
  RoundedOperands<T> operands_;
};

template <class T>
class TrainingConvolution final : public Convolution<T> {
 public:
  TrainingConvolution(const HelperRequest& request, const InstructionSet& set)
      : Convolution<T>(request, set),
        filter_(this->algorithm_.filter(), this->needs_.forward_scratch_bytes),
        bias_backward_(this->kernels_, this->epilogue_, this->rounding_,
                       this->needs_.backward_scratch_bytes),
        forward_operands_(
            this->plan_operands(request, true, true, this->needs_.forward_scratch_bytes)) {
    this->needs_.backward_reads_input = true;
    if (request.backward) plan_backward(request);
  }

 private:
  /// The parts run one after another, so they share one scratch.
  void plan_backward(const HelperRequest& request) {
    std::size_t& scratch_bytes = this->needs_.backward_scratch_bytes;
    if (request.parameter_gradients) {
      weight_gradient_ = this->algorithm_.gradient();
      scratch_bytes = std::max(scratch_bytes, weight_gradient_->scratch_bytes());
    }
    if (request.input_gradient) {
      for (const Sweep& sweep : backward_sweeps(request)) {
        phases_.emplace_back(this->algorithm_.of_phase(request, sweep).filter(), scratch_bytes);
      }
    }
    backward_operands_ = this->plan_operands(request, request.parameter_gradients,
                                             request.input_gradient, scratch_bytes);
  }

  void forward(Operands<T> step) const override {
    const T* input = forward_operands_.input(step);
    const T* weight = forward_operands_.weight(step);
    this->epilogue_.forward(step, step.parameter(bias_name), [&](const Finish<T>& finish) {
      if (filter_.run(input, weight, nullptr, finish, step.scratch())) return;
      this->exact_->run(input, weight, nullptr, finish, step.scratch());
    });
  }

  void backward(Operands<T> step) const override {
    const T* upstream = step.output_gradient();
    bias_backward_.run(step);
    if (weight_gradient_) {
      weight_gradient_->run(backward_operands_.input(step), upstream, step.gradient(weight_name),
                            step.scratch());
    }
    const T* weight = backward_operands_.weight(step);
    for (const PackingFilter<T>& phase : phases_) {
      phase.run(upstream, weight, nullptr, {.sums = step.input_gradient()}, step.scratch());
    }
  }

  PackingFilter<T> filter_;
  BiasBackward<T> bias_backward_;
  RoundedOperands<T> forward_operands_;
  RoundedOperands<T> backward_operands_;
  std::unique_ptr<FilterGradient<T>> weight_gradient_;
  std::vector<PackingFilter<T>> phases_;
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
  if (is_mostly_padding(window_of(*request.layer))) {
    return Declined{"the padded input is over 64 times the size of the input"};
  }
  // The input gradient keeps a filter for each phase of the stride.
  constexpr Index most_phases = 4096;
  const auto phases = [](const WindowAxis& axis) { return std::min(axis.stride, axis.input); };
  if (const Window& window = window_of(*request.layer);
      phases(window.rows) * phases(window.columns) > most_phases) {
    return Declined{"the stride is over 64 x 64"};
  }
  return request.only_predicts() ? make_helper<InferenceConvolution>(request, set)
                                 : make_helper<TrainingConvolution>(request, set);
}

HelperChoice make_conv1d(const HelperRequest& request, const InstructionSet& set) {
  return make_conv2d(request, set);
}

HelperChoice make_depthwise_conv2d(const HelperRequest& request, const InstructionSet& set) {
  return make_conv2d(request, set);
}

}  // namespace lamina::cpu
