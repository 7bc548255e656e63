#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include <lamina/layers/batch_norm.hpp>
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/column_totals.hpp"
#include "layers/builtin/batch_norm.hpp"

namespace lamina::cpu {

/// Each direction is two passes: one that sums down the channels, and one that maps every value as
/// (x - centre) * slope + offset. `centre` is the mean rounded to T, and `offset` makes up for that
/// rounding, so that a mean far from zero costs no precision.
template <class T>
class BatchNormBase : public ChannelsLastHelper<T> {
 protected:
  BatchNormBase(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        request_(request),
        settings_(request.layer->settings<BatchNorm>()),
        channels_(request.layer->output_shape[0]),
        tasks_(pixel_tasks(request, request.layer->output_shape)),
        mean_(this->needs_.saved_bytes, channels_),
        inverse_deviation_(this->needs_.saved_bytes, channels_),
        centre_(this->needs_.saved_bytes, channels_),
        scale_(this->needs_.saved_bytes, channels_),
        forward_offset_(this->needs_.saved_bytes, channels_),
        variance_(this->needs_.forward_scratch_bytes, channels_),
        shifts_(tasks_, this->needs_.forward_scratch_bytes),
        squares_(tasks_, this->needs_.forward_scratch_bytes),
        slope_(this->needs_.backward_scratch_bytes, channels_),
        offset_(this->needs_.backward_scratch_bytes, channels_),
        whole_sums_(this->needs_.backward_scratch_bytes, 2 * channels_) {}

  /// For each channel, the sums of the normalised values' gradient, and of that times x - centre.
  struct Sums {
    const double* gradients;
    const double* products;
  };

  /// A pass over the input.
  [[nodiscard]] const RowTasks& tasks() const { return tasks_; }

 private:
  virtual void normalise(Operands<T> step, ColumnMap<T> norm) const = 0;
  [[nodiscard]] virtual Sums sum_gradients(Operands<T> step, ColumnMap<T> norm) const = 0;
  /// `map` makes the input's gradient from x and the normalised values' gradient.
  virtual void pass_gradient_on(Operands<T> step, ColumnMap<T> norm, ColumnMap<T> map) const = 0;

  void forward(Operands<T> step) const final {
    double* mean = mean_.in(step.saved());
    double* variance = variance_.in(step.scratch());
    if (const batch_norm::Coverage covered = coverage(step); covered.from_batch) {
      measure(step, mean, variance);
      if (covered.is_shared) {
        batch_norm::combine_moments(*step.share(), covered, std::span(mean, channels_),
                                    std::span(variance, channels_));
      }
    } else {
      std::copy_n(step.parameter(batch_norm::running_mean), channels_, mean);
      std::copy_n(step.parameter(batch_norm::running_var), channels_, variance);
    }
    if (request_.mode == Mode::training) propose_running_statistics(step, mean, variance);

    double* inverse = inverse_deviation_.in(step.saved());
    T* centre = centre_.in(step.saved());
    T* scale = scale_.in(step.saved());
    T* offset = forward_offset_.in(step.saved());
    const T* weights = step.parameter(batch_norm::weight);
    const T* biases = step.parameter(batch_norm::bias);
    for (Index c = 0; c < channels_; ++c) {
      centre[c] = static_cast<T>(mean[c]);
      inverse[c] = 1 / std::sqrt(variance[c] + settings_.eps);
      scale[c] = static_cast<T>(weights[c] * inverse[c]);
      offset[c] = static_cast<T>(biases[c] - (mean[c] - centre[c]) * scale[c]);
    }
    normalise(step, map_of(step));
  }

  [[nodiscard]] ColumnMap<T> map_of(Operands<T> step) const {
    return {centre_.in(step.saved()), scale_.in(step.saved()), forward_offset_.in(step.saved())};
  }

  /// One pass sums the values and their squares in double. Those cancel if a mean is many
  /// deviations from zero, and where that could show in T, a second pass sums about the means.
  void measure(Operands<T> step, double* mean, double* variance) const {
    constexpr double most_cancellation = std::is_same_v<T, float> ? 1e6 : 64;
    measure_about(nullptr, step, mean, variance);
    bool has_cancelled = false;
    for (Index c = 0; c < channels_; ++c) {
      has_cancelled |= mean[c] * mean[c] > most_cancellation * (variance[c] + settings_.eps);
    }
    if (has_cancelled) measure_about(mean, step, mean, variance);
  }

  /// `centre` is null for zeros, and may be `mean`.
  void measure_about(const double* centre, Operands<T> step, double* mean, double* variance) const {
    const Scratch scratch = step.scratch();
    const Lengths lengths = input_lengths(*request_.layer, step.lengths());
    tasks_.run([&](const Chunk& chunk) {
      for_real_rows(chunk, lengths, [&](const Chunk& rows) {
        this->kernels_.column_moments(step.input() + rows.offset(), rows.rows, centre,
                                      shifts_.chunk_sums(rows, scratch),
                                      squares_.chunk_sums(rows, scratch));
        shifts_.add(rows, scratch);
        squares_.add(rows, scratch);
      });
    });
    const double* shifts = shifts_.finish(scratch);
    const double* squares = squares_.finish(scratch);
    const double rows = std::max(coverage(step).own, 1.0);
    for (Index c = 0; c < channels_; ++c) {
      const double shift = shifts[c] / rows;
      mean[c] = centre == nullptr ? shift : centre[c] + shift;
      variance[c] = std::max(squares[c] / rows - shift * shift, 0.0);  // keeps a NaN
    }
  }

  void propose_running_statistics(Operands<T> step, const double* mean,
                                  const double* variance) const {
    const batch_norm::Coverage covered = coverage(step);
    const double decay = covered.from_batch ? settings_.decay : 1;
    const auto blend = [&](std::string_view statistic, const double* batch, double correction) {
      const T* running = step.parameter(statistic);
      T* next = step.next_statistic(statistic);
      for (Index c = 0; c < channels_; ++c) {
        next[c] = static_cast<T>(decay * running[c] + (1 - decay) * correction * batch[c]);
      }
    };
    blend(batch_norm::running_mean, mean, 1);
    blend(batch_norm::running_var, variance,
          covered.from_batch ? covered.whole / (covered.whole - 1) : 1);
  }

  void backward(Operands<T> step) const final {
    const Scratch scratch = step.scratch();
    const ColumnMap<T> norm = map_of(step);
    const std::span gradients(whole_sums_.in(scratch), 2 * channels_);
    find_parameter_gradients(step, sum_gradients(step, norm), gradients);
    if (step.input_gradient() == nullptr) return;
    if (coverage(step).is_shared) batch_norm::combine_sums(*step.share(), gradients);
    find_coefficients(step, gradients);
    pass_gradient_on(step, norm,
                     {norm.centre, slope_.in(scratch), offset_.in(scratch), norm.slope});
  }

  /// Writes the parameters' gradients, and also leaves them in `gradients`: those of the biases,
  /// and then those of the weights.
  void find_parameter_gradients(Operands<T> step, Sums sums, std::span<double> gradients) const {
    const double* inverse = inverse_deviation_.in(step.saved());
    for (Index c = 0; c < channels_; ++c) {
      gradients[c] = sums.gradients[c];
      gradients[channels_ + c] = (sums.products[c] - rounding(step, c) * gradients[c]) * inverse[c];
    }
    std::ranges::copy(gradients.first(channels_), step.gradient(batch_norm::bias));
    std::ranges::copy(gradients.last(channels_), step.gradient(batch_norm::weight));
  }

  /// Finds the coefficients of the part of the input's gradient that flows through the batch's mean
  /// and variance. The kernel applies `scale` last, so that no coefficient holds the deviation's
  /// square, which would underflow for large values.
  void find_coefficients(Operands<T> step, std::span<const double> gradients) const {
    const batch_norm::Coverage covered = coverage(step);
    const double part = covered.from_batch ? -1 / covered.whole : 0;
    for (Index c = 0; c < channels_; ++c) {
      const double slope = part * gradients[channels_ + c] * inverse_deviation_.in(step.saved())[c];
      slope_.in(step.scratch())[c] = static_cast<T>(slope);
      offset_.in(step.scratch())[c] =
          static_cast<T>(part * gradients[c] - slope * rounding(step, c));
    }
  }

  [[nodiscard]] double rounding(Operands<T> step, Index channel) const {
    return mean_.in(step.saved())[channel] - centre_.in(step.saved())[channel];
  }
  [[nodiscard]] batch_norm::Coverage coverage(Operands<T> step) const {
    return {request_, step.lengths(), step.share()};
  }

  HelperRequest request_;
  BatchNorm settings_;
  Index channels_;
  RowTasks tasks_;
  Slot<double> mean_;
  Slot<double> inverse_deviation_;
  Slot<T> centre_;
  Slot<T> scale_;
  Slot<T> forward_offset_;
  Slot<double> variance_;
  ColumnTotals<double> shifts_;
  ColumnTotals<double> squares_;
  Slot<T> slope_;
  Slot<T> offset_;
  Slot<double> whole_sums_;
};

/// For a batch norm, a clamp and a max pool in one step. It is null if the followers are others.
[[nodiscard]] std::unique_ptr<Helper> make_pooled_norm(const HelperRequest& request,
                                                       const InstructionSet& set);

}  // namespace lamina::cpu
