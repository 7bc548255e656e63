// The conv1d, conv2d, depthwise_conv2d and conv_transpose2d layers.

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include <lamina/layers/batch_norm.hpp>
#include "cpu_helpers/convolution/algorithm.hpp"
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/column_totals.hpp"
#include "cpu_helpers/rounding.hpp"
#include "layers/builtin/batch_norm.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class Convolution : public ChannelsLastHelper<T> {
 protected:
  Convolution(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        algorithm_(request, set),
        passes_(algorithm_.to_output(request)),
        rounding_(this->kernels_,
                  algorithm_.rounds_its_operands() ? Precision::full : request.precision,
                  request.threads),
        epilogue_(request, this->kernels_, Fusion::Reach::scale, this->needs_) {
    this->needs_.input_layout = algorithm_.sweep().source_layout;
    this->needs_.algorithm = rounding_.describe(passes_.front().name());
    if (auto exact = passes_.front().exact_filter()) {
      exact_.emplace(std::move(exact), this->needs_.forward_scratch_bytes);
    }
  }

  /// Call it last, because the passes take their scratch from the start.
  [[nodiscard]] RoundedOperands<T> plan_operands(const HelperRequest& request, bool input,
                                                 bool weight, ScratchBytes& scratch_bytes) const {
    const Sweep& sweep = algorithm_.sweep();
    return {rounding_, input ? request.batch * request.layer->input_shape().elements() : 0,
            weight && !algorithm_.rounds_its_weights() ? sweep.groups * sweep.group_weights() : 0,
            scratch_bytes};
  }

  /// Calls `run(filter, finish)` for each of the filters of `passes_`. Several each write a phase
  /// of the output, which has gaps, so they leave the finish to a pass of its own.
  template <class Filters, class Run>
  void run_filters(Operands<T> step, const T* bias, const Filters& filters, const Run& run) const {
    epilogue_.forward(step, bias, [&](const Finish<T>& finish) {
      if (filters.size() == 1) return run(filters.front(), finish);
      for (const auto& filter : filters) run(filter, Finish<T>{.bias = bias, .sums = finish.sums});
      if (finish.is_empty()) return;
      epilogue_.pixels().run([&](const Chunk& chunk) { finish(chunk.offset(), chunk.rows); });
    });
  }

  Algorithm<T> algorithm_;
  std::vector<Algorithm<T>> passes_;
  Rounding<T> rounding_;
  Epilogue<T> epilogue_;
  /// Winograd's transforms would turn one infinity into a whole tile of NaN.
  std::optional<PackingFilter<T>> exact_;
};

/// Packs its weights once, with any batch norm or scale that follows folded into them.
template <class T>
class InferenceConvolution final : public Convolution<T> {
 public:
  InferenceConvolution(const HelperRequest& request, const InstructionSet& set)
      : Convolution<T>(request, set),
        channels_(request.layer->output_shape[0]),
        scales_(this->needs_.prepared_bytes, channels_),
        bias_(this->needs_.prepared_bytes, channels_) {
    ScratchBytes& scratch_bytes = this->needs_.forward_scratch_bytes;
    for (const Algorithm<T>& pass : this->passes_) {
      PackedFilter& added = filters_.emplace_back(PackedFilter{pass.filter()});
      added.weights = Slot<T>(this->needs_.prepared_bytes, added.filter->packed_size());
      scratch_bytes.cover(added.filter->scratch_bytes());
    }
    operands_ = this->plan_operands(request, true, true, scratch_bytes);
  }

 private:
  struct PackedFilter {
    std::unique_ptr<Filter<T>> filter;
    Slot<T> weights{};
  };

  void prepare(Operands<T> step) const override {
    T* scales = scales_.in(step.prepared());
    for (Index c = 0; c < channels_; ++c) fold(step, c, scales[c], bias_.in(step.prepared())[c]);
    const T* weight = operands_.weight(step);
    for (const auto& [filter, weights] : filters_) {
      filter->pack(weight, scales, weights.in(step.prepared()), step.scratch());
    }
  }

  void fold(Operands<T> step, Index channel, T& scale, T& bias) const {
    const Fusion& fusion = this->epilogue_.fusion();
    const auto of_follower = [&](std::string_view name) -> double {
      return step.follower_parameter(name)[channel];
    };
    scale = fusion.scales ? step.follower_parameter(weight_name)[channel] : 1;
    bias = step.parameter(bias_name) == nullptr ? 0 : step.parameter(bias_name)[channel] * scale;
    if (fusion.batch_norm == nullptr) return;
    const double eps = fusion.batch_norm->settings<BatchNorm>().eps;
    const double factor =
        of_follower(batch_norm::weight) / std::sqrt(of_follower(batch_norm::running_var) + eps);
    scale = static_cast<T>(factor);
    bias = static_cast<T>((bias - of_follower(batch_norm::running_mean)) * factor +
                          of_follower(batch_norm::bias));
  }

  void forward(Operands<T> step) const override {
    const T* input = operands_.input(step);
    void* prepared = step.prepared();
    this->run_filters(
        step, bias_.in(prepared), filters_, [&](const PackedFilter& one, const Finish<T>& finish) {
          if (one.filter->run(input, one.weights.in(prepared), finish, step.scratch())) return;
          this->exact_->run(input, operands_.weight(step), scales_.in(prepared), finish,
                            step.scratch());
        });
  }

  void backward(Operands<T> /*step*/) const override {}

  Index channels_;
  Slot<T> scales_;
  Slot<T> bias_;
  std::vector<PackedFilter> filters_;
  RoundedOperands<T> operands_;
};

template <class T>
class TrainingConvolution final : public Convolution<T> {
 public:
  TrainingConvolution(const HelperRequest& request, const InstructionSet& set)
      : Convolution<T>(request, set),
        is_transposed_(is_transposed(*request.layer)),
        filters_(filters_of(this->passes_, this->needs_.forward_scratch_bytes)),
        bias_backward_(this->kernels_, this->epilogue_, this->rounding_,
                       this->needs_.backward_scratch_bytes),
        forward_operands_(
            this->plan_operands(request, true, true, this->needs_.forward_scratch_bytes)) {
    this->needs_.backward_reads_input = true;
    this->needs_.backward_over_input = true;
    if (request.backward) plan_backward(request);
  }

 private:
  static std::vector<PackingFilter<T>> filters_of(const std::vector<Algorithm<T>>& passes,
                                                  ScratchBytes& scratch_bytes) {
    std::vector<PackingFilter<T>> filters;
    filters.reserve(passes.size());
    for (const Algorithm<T>& pass : passes) filters.emplace_back(pass.filter(), scratch_bytes);
    return filters;
  }

  /// The parts run one after another, so they share one scratch.
  void plan_backward(const HelperRequest& request) {
    ScratchBytes& scratch_bytes = this->needs_.backward_scratch_bytes;
    if (request.parameter_gradients) {
      weight_gradient_ = this->algorithm_.gradient();
      scratch_bytes.cover(weight_gradient_->scratch_bytes());
    }
    if (request.input_gradient) {
      input_gradient_ = filters_of(this->algorithm_.to_input(request), scratch_bytes);
    }
    backward_operands_ = this->plan_operands(request, request.parameter_gradients,
                                             request.input_gradient, scratch_bytes);
  }

  void forward(Operands<T> step) const override {
    const T* input = forward_operands_.input(step);
    const T* weight = forward_operands_.weight(step);
    this->run_filters(step, step.parameter(bias_name), filters_,
                      [&](const PackingFilter<T>& filter, const Finish<T>& finish) {
                        if (filter.run(input, weight, nullptr, finish, step.scratch())) return;
                        this->exact_->run(input, weight, nullptr, finish, step.scratch());
                      });
  }

  void backward(Operands<T> step) const override {
    const T* upstream = step.output_gradient();
    bias_backward_.run(step);
    if (weight_gradient_) {
      const T* input = backward_operands_.input(step);
      weight_gradient_->run(is_transposed_ ? upstream : input, is_transposed_ ? input : upstream,
                            step.gradient(weight_name), step.scratch());
    }
    const T* weight = backward_operands_.weight(step);
    for (const PackingFilter<T>& filter : input_gradient_) {
      filter.run(upstream, weight, nullptr, {.sums = step.input_gradient()}, step.scratch());
    }
  }

  bool is_transposed_;
  std::vector<PackingFilter<T>> filters_;
  BiasBackward<T> bias_backward_;
  RoundedOperands<T> forward_operands_;
  RoundedOperands<T> backward_operands_;
  std::unique_ptr<FilterGradient<T>> weight_gradient_;
  std::vector<PackingFilter<T>> input_gradient_;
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

HelperChoice make_conv_transpose2d(const HelperRequest& request, const InstructionSet& set) {
  return make_conv2d(request, set);
}

HelperChoice make_depthwise_conv2d(const HelperRequest& request, const InstructionSet& set) {
  return make_conv2d(request, set);
}

}  // namespace lamina::cpu
