// The `loss` layer, and the `output` layer, which fuses a dense layer with it.

#include <algorithm>
#include <limits>
#include <numeric>

#include "cpu_helpers/helper_table.hpp"
#include "cpu_helpers/layers/column_totals.hpp"
#include "cpu_helpers/layers/linear.hpp"

namespace lamina::cpu {
namespace {

/// The kernels take 0 for the absolute error, so a tiny delta must not round to that.
template <class T>
T delta_of(const LossSpec& spec) {
  if (spec.kind == Loss::mae) return 0;
  return std::max(static_cast<T>(spec.delta), std::numeric_limits<T>::min());
}

/// The activation and the loss of channels-last values, with a row for each position.
template <class T>
class RowLoss {
 public:
  RowLoss(const HelperRequest& request, const Kernels<T>& kernels, Requirements& needs)
      : kernels_(kernels),
        activation_(request.layer->activation),
        loss_(request.layer->loss.value().kind.value()),
        delta_(delta_of<T>(request.layer->loss.value())),
        batch_(request.batch),
        channels_(request.layer->output_shape[0]) {
    needs.backward_reads_output = measures_error(loss_);
  }

  /// Writes the chunk's outputs and, unless `losses` is null, each of its rows' weighted loss.
  void forward(Operands<T> step, const T* logits, const Chunk& chunk, T* losses) const {
    kernels_.activate(activation_, logits + chunk.offset(), chunk.rows,
                      step.output() + chunk.offset());
    if (losses == nullptr) return;
    for (Index row = chunk.first_row; row < chunk.first_row + chunk.rows.count; ++row) {
      const T weight = step.loss_weights()[row];
      losses[row] = weight == 0 ? 0 : weight * loss_at(step, logits, row * channels_);
    }
  }

  /// Writes the chunk's part of the gradient of the mean loss with respect to the logits.
  void backward(Operands<T> step, const T* logits, const Chunk& chunk, T* gradient) const {
    for (Index row = chunk.first_row; row < chunk.first_row + chunk.rows.count; ++row) {
      const T weight = step.loss_weights()[row];
      const Index at = row * channels_;
      if (weight == 0) {
        std::fill_n(gradient + at, channels_, T{0});
      } else {
        backward_at(step, logits + at, at, weight / static_cast<T>(batch_), gradient + at);
      }
    }
  }

 private:
  [[nodiscard]] T loss_at(Operands<T> step, const T* logits, Index at) const {
    const T* targets = step.targets() + at;
    const T* weights = step.class_weights();
    const auto channels = static_cast<T>(channels_);
    switch (loss_) {
      case Loss::negative_log_likelihood:
        return kernels_.cross_entropy(logits + at, targets, channels_);
      case Loss::binary_cross_entropy:
        return kernels_.binary_cross_entropy(logits + at, targets, weights, channels_);
      case Loss::mse:
        return kernels_.squared_error(step.output() + at, targets, weights, channels_) / channels;
      case Loss::mae:
      case Loss::huber: break;
    }
    return kernels_.huber(step.output() + at, targets, weights, channels_, delta_) / channels;
  }

  void backward_at(Operands<T> step, const T* logits, Index at, T share, T* to) const {
    const T* targets = step.targets() + at;
    const T* weights = step.class_weights();
    const auto channels = static_cast<T>(channels_);
    const Rows one_row{1, channels_};
    switch (loss_) {
      case Loss::negative_log_likelihood:
        kernels_.cross_entropy_backward(logits, targets, channels_, share, to);
        return;
      case Loss::binary_cross_entropy:
        kernels_.activate(Activation::sigmoid, logits, one_row, to);
        kernels_.weigh_errors(to, targets, weights, channels_, share, to);
        return;
      case Loss::mse:
        kernels_.weigh_errors(step.output() + at, targets, weights, channels_, 2 * share / channels,
                              to);
        break;
      case Loss::mae:
      case Loss::huber:
        kernels_.huber_backward(step.output() + at, targets, weights, channels_, delta_,
                                share / channels, to);
    }
    const T* kept = slope_needs_input(activation_) ? logits : step.output() + at;
    kernels_.activate_backward(activation_, kept, to, one_row, to);
  }

  const Kernels<T>& kernels_;
  Activation activation_;
  Loss loss_;
  T delta_;
  Index batch_;
  Index channels_;
};

template <class T>
class LossHelper final : public ChannelsLastHelper<T> {
 public:
  LossHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        loss_(request, this->kernels_, this->needs_),
        has_loss_(request.loss),
        batch_(request.batch),
        pixels_(pixels_of(request.layer->output_shape)),
        positions_(batch_ * pixels_, request.layer->output_shape[0], request.threads),
        position_losses_(this->needs_.forward_scratch_bytes, has_loss_ ? batch_ * pixels_ : 0) {
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(Operands<T> step) const override {
    T* losses = has_loss_ ? position_losses_.in(step.scratch()) : nullptr;
    positions_.run([&](const Chunk& chunk) { loss_.forward(step, step.input(), chunk, losses); });
    for (Index n = 0; n < batch_ && has_loss_; ++n) {
      const T* first = losses + n * pixels_;
      step.losses()[n] = static_cast<T>(std::accumulate(first, first + pixels_, 0.0));
    }
  }

  void backward(Operands<T> step) const override {
    positions_.run([&](const Chunk& chunk) {
      loss_.backward(step, step.input(), chunk, step.input_gradient());
    });
  }

  RowLoss<T> loss_;
  bool has_loss_;
  Index batch_;
  Index pixels_;
  RowTasks positions_;
  Slot<T> position_losses_;
};

/// The few channels of a mask or a picture would leave most lanes empty, so this takes each channel
/// as a plane, with positions across the lanes. Targets and predictions have that layout anyway.
template <class T>
class PlaneLossHelper final : public TypedHelper<T> {
 public:
  PlaneLossHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        activation_(request.layer->activation),
        kind_(request.layer->loss.value().kind.value()),
        delta_(delta_of<T>(request.layer->loss.value())),
        has_loss_(request.loss),
        pixels_(pixels_of(request.layer->output_shape)),
        tasks_(RowTasks::by_example(request.batch, request.layer->output_shape, request.threads)
                   .in_chunks_of(most_plane_positions)),
        losses_(tasks_, 1, this->needs_.forward_scratch_bytes) {
    this->needs_.backward_reads_input = !measures_error(kind_) || slope_needs_input(activation_);
    this->needs_.backward_reads_output = measures_error(kind_);
  }

 private:
  void forward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      const Index at = start_of(chunk);
      if (activation_ == Activation::softmax) {
        kernels_.softmax_planes(step.input() + at, planes_of(chunk), step.output() + at);
      } else {
        kernels_.activate(activation_, step.input() + at, planes_of(chunk), step.output() + at);
      }
      if (!has_loss_) return;
      const T sum = kernels_.loss_of_planes(loss_of(step, chunk));
      losses_.add(chunk, step.scratch(), [&](Index /*column*/) { return sum; });
    });
    for (Index n = 0; n < tasks_.examples() && has_loss_; ++n) {
      step.losses()[n] = static_cast<T>(*losses_.finish(step.scratch(), n) / terms());
    }
  }

  void backward(Operands<T> step) const override {
    const T scale = 1 / (terms() * static_cast<T>(tasks_.examples()));
    tasks_.run([&](const Chunk& chunk) {
      T* gradient = step.input_gradient() + start_of(chunk);
      kernels_.loss_of_planes_backward(loss_of(step, chunk), scale, gradient);
      if (measures_error(kind_) && activation_ != Activation::identity) {
        activation_backward(step, chunk, gradient);
      }
    });
  }

  void activation_backward(Operands<T> step, const Chunk& chunk, T* gradient) const {
    const T* kept = slope_needs_input(activation_) ? step.input() : step.output();
    kernels_.activate_backward(activation_, kept + start_of(chunk), gradient, planes_of(chunk),
                               gradient);
    // A NaN at a position that weighs nothing has just come back through the slope.
    for (Index p = 0; p < chunk.rows.count; ++p) {
      if (step.loss_weights()[chunk.first_row + p] != 0) continue;
      for (Index c = 0; c < chunk.rows.columns; ++c) gradient[c * pixels_ + p] = 0;
    }
  }

  [[nodiscard]] LossPlanes<T> loss_of(Operands<T> step, const Chunk& chunk) const {
    const Index at = start_of(chunk);
    return {.kind = kind_,
            .delta = delta_,
            .planes = planes_of(chunk),
            .values = (measures_error(kind_) ? step.output() : step.input()) + at,
            .targets = step.targets() + at,
            .weights = step.loss_weights() + chunk.first_row,
            .class_weights = step.class_weights()};
  }

  [[nodiscard]] Index start_of(const Chunk& chunk) const {
    return tasks_.example_of(chunk) * pixels_ * tasks_.columns() + chunk.first_row % pixels_;
  }
  [[nodiscard]] Rows planes_of(const Chunk& chunk) const {
    return {tasks_.columns(), chunk.rows.count, pixels_};
  }
  /// What the sum over the channels is divided by.
  [[nodiscard]] T terms() const {
    return static_cast<T>(measures_error(kind_) ? tasks_.columns() : 1);
  }

  const Kernels<T>& kernels_;
  Activation activation_;
  Loss kind_;
  T delta_;
  bool has_loss_;
  Index pixels_;
  RowTasks tasks_;
  ColumnTotals<double> losses_;
};

bool suits_planes(const Layer& layer) {
  constexpr Index few_channels = 32;
  const Shape& shape = layer.output_shape;
  const bool is_error_of_softmax =
      layer.activation == Activation::softmax && measures_error(layer.loss.value().kind.value());
  return shape.rank() == 3 && shape[0] <= few_channels && pixels_of(shape) > shape[0] &&
         !is_error_of_softmax;
}

template <class T>
class OutputHelper final : public TypedHelper<T> {
 public:
  OutputHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        classes_(request.layer->output_shape[0]),
        linear_(Linear<T>::make(request, set, this->needs_)),
        loss_(request, kernels_, this->needs_),
        logits_(this->needs_.saved_bytes, request.batch * classes_),
        logit_gradient_(this->needs_.backward_scratch_bytes, request.batch * classes_),
        bias_gradient_(linear_->examples(), this->needs_.backward_scratch_bytes) {}

 private:
  void prepare(Operands<T> step) const override { linear_->prepare(step); }

  void forward(Operands<T> step) const override {
    T* logits = logits_.in(step.saved());
    linear_->forward(step, {.bias = step.parameter(bias_name), .sums = logits});
    linear_->examples().run(
        [&](const Chunk& chunk) { loss_.forward(step, logits, chunk, step.losses()); });
  }

  void backward(Operands<T> step) const override {
    const Scratch scratch = step.scratch();
    T* gradient = logit_gradient_.in(scratch);
    linear_->examples().run([&](const Chunk& chunk) {
      loss_.backward(step, logits_.in(step.saved()), chunk, gradient);
      bias_gradient_.add_rows(kernels_, gradient, chunk, scratch);
      linear_->rounding().in_place(gradient, chunk);
    });
    if (T* bias = step.gradient(bias_name)) {
      std::copy_n(bias_gradient_.finish(scratch), classes_, bias);
    }
    linear_->backward(step, gradient);
  }

  const Kernels<T>& kernels_;
  Index classes_;
  std::unique_ptr<Linear<T>> linear_;
  RowLoss<T> loss_;
  Slot<T> logits_;
  Slot<T> logit_gradient_;
  ColumnTotals<double> bias_gradient_;
};

}  // namespace

HelperChoice make_loss(const HelperRequest& request, const InstructionSet& set) {
  if (request.bypasses_loss()) return make_activation(request, set);
  if (suits_planes(*request.layer)) return make_helper<PlaneLossHelper>(request, set);
  return make_helper<LossHelper>(request, set);
}

HelperChoice make_output(const HelperRequest& request, const InstructionSet& set) {
  if (request.bypasses_loss()) return make_dense(request, set);
  return make_helper<OutputHelper>(request, set);
}

}  // namespace lamina::cpu
