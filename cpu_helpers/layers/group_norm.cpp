#include <lamina/layers/group_norm.hpp>

#include <algorithm>
#include <cmath>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/norm_passes.hpp"

namespace lamina::cpu {
namespace {

/// The passes of batch norm, with sums and coefficients for each example. Between the two passes of
/// each direction, the channels' sums are joined into those of their groups.
template <class T>
class GroupNormHelper final : public ChannelsLastHelper<T> {
 public:
  GroupNormHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        layer_(*request.layer),
        settings_(layer_.settings<GroupNorm>()),
        channels_(layer_.output_shape[0]),
        groups_(channels_, channels_ / settings_.groups),
        tasks_(RowTasks::by_example(request.batch, layer_.output_shape, request.threads)),
        examples_(request.batch, channels_, request.threads),
        epilogue_(request, this->kernels_, Fusion::Reach::add, this->needs_,
                  Epilogue<T>::Sums::cheap),
        passes_(this->kernels_, epilogue_, tasks_, this->needs_),
        moments_(this->needs_.saved_bytes, request.batch * settings_.groups),
        forward_map_(this->needs_.saved_bytes, 3 * channels_, request.batch),
        origins_(this->needs_.forward_scratch_bytes, channels_),
        shifts_(tasks_, this->needs_.forward_scratch_bytes),
        squares_(tasks_, this->needs_.forward_scratch_bytes),
        backward_map_(this->needs_.backward_scratch_bytes, 3 * channels_, request.batch),
        parameter_sums_(examples_, 2 * channels_, this->needs_.backward_scratch_bytes) {}

 private:
  struct Moments {
    double mean;
    double deviation;
  };

  void forward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) { measure(step, chunk); });
    for_examples([&](const Chunk& /*chunk*/, Index example) { find_forward_map(step, example); });
    epilogue_.forward(step, nullptr, [&](const Finish<T>& finish) {
      tasks_.run([&](const Chunk& chunk) {
        passes_.normalise(step, chunk, forward_map(step, tasks_.example_of(chunk)), finish);
      });
    });
  }

  /// The sums are about the example's first pixel, so that a mean far from zero does not cancel.
  void measure(Operands<T> step, const Chunk& chunk) const {
    const Scratch scratch = step.scratch();
    double* origin = origins_.in(scratch, chunk.worker);
    if (chunk.starts_task) {
      std::copy_n(first_pixel(step, tasks_.example_of(chunk)), channels_, origin);
    }
    for_real_rows(chunk, input_lengths(layer_, step.lengths()), [&](const Chunk& rows) {
      this->kernels_.column_moments(step.input() + rows.offset(), rows.rows, origin,
                                    shifts_.chunk_sums(rows, scratch),
                                    squares_.chunk_sums(rows, scratch));
      shifts_.add(rows, scratch);
      squares_.add(rows, scratch);
    });
  }

  void find_forward_map(Operands<T> step, Index example) const {
    const double* shifts = shifts_.finish(step.scratch(), example);
    const double* squares = squares_.finish(step.scratch(), example);
    const T* weight = step.parameter(weight_name);
    const T* bias = step.parameter(bias_name);
    T* map = forward_map_.in(step.saved(), example);
    for (Index g = 0; g < groups_.count(); ++g) {
      const Moments moments = join(step, example, groups_[g], shifts, squares);
      moments_.in(step.saved())[example * groups_.count() + g] = moments;
      for (Index c = groups_[g].begin; c < groups_[g].end; ++c) {
        const double slope = weight[c] / moments.deviation;
        map[c] = static_cast<T>(moments.mean);
        map[channels_ + c] = static_cast<T>(slope);
        map[2 * channels_ + c] = static_cast<T>(bias[c] - (moments.mean - map[c]) * slope);
      }
    }
  }

  [[nodiscard]] Moments join(Operands<T> step, Index example, Range group, const double* shifts,
                             const double* squares) const {
    const T* origin = first_pixel(step, example);
    const double pixels = length_of(step, example);
    const auto mean_of = [&](Index c) { return origin[c] + shifts[c] / pixels; };
    double mean = 0;
    for (Index c = group.begin; c < group.end; ++c) mean += mean_of(c);
    mean /= static_cast<double>(group.size());
    double variance = 0;
    for (Index c = group.begin; c < group.end; ++c) {
      const double within = (squares[c] - shifts[c] * shifts[c] / pixels) / pixels;
      variance += std::max(within, 0.0) + (mean_of(c) - mean) * (mean_of(c) - mean);
    }
    return {mean, std::sqrt(variance / static_cast<double>(group.size()) + settings_.eps)};
  }

  void backward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      passes_.sum_gradients(step, chunk, forward_map(step, tasks_.example_of(chunk)));
    });
    for_examples(
        [&](const Chunk& chunk, Index example) { find_backward_map(step, chunk, example); });
    const double* totals = parameter_sums_.finish(step.scratch());
    std::copy_n(totals, channels_, step.gradient(bias_name));
    std::copy_n(totals + channels_, channels_, step.gradient(weight_name));
    if (step.input_gradient() == nullptr) return;

    const T* weight = step.parameter(weight_name);
    tasks_.run([&](const Chunk& chunk) {
      const Index example = tasks_.example_of(chunk);
      const T* map = backward_map_.in(step.scratch(), example);
      T* gradient = step.input_gradient() + chunk.offset();
      this->kernels_.scale_columns(step.output_gradient() + chunk.offset(), nullptr, chunk.rows,
                                   weight, gradient);
      this->kernels_.column_affine(
          step.input() + chunk.offset(), gradient, chunk.rows,
          {forward_map(step, example).centre, map, map + channels_, map + 2 * channels_}, gradient);
    });
  }

  /// Also adds the example's share of the parameters' gradients to the sums of the chunk's task.
  void find_backward_map(Operands<T> step, const Chunk& chunk, Index example) const {
    const Scratch scratch = step.scratch();
    const double* sums = passes_.sums().finish(scratch, example);
    double* products = passes_.products().finish(scratch, example);
    const T* weight = step.parameter(weight_name);
    T* map = backward_map_.in(scratch, example);
    const double values = length_of(step, example) * static_cast<double>(groups_.size());
    for (Index g = 0; g < groups_.count(); ++g) {
      const Range group = groups_[g];
      const auto [mean, deviation] = moments_.in(step.saved())[example * groups_.count() + g];
      const double rounding = mean - static_cast<T>(mean);
      double mean_gradient = 0;
      double covariance = 0;
      for (Index c = group.begin; c < group.end; ++c) {
        products[c] = (products[c] - rounding * sums[c]) / deviation;
        mean_gradient += weight[c] * sums[c] / values;
        covariance += weight[c] * products[c] / values;
      }
      for (Index c = group.begin; c < group.end; ++c) {
        map[c] = static_cast<T>(-covariance / deviation);
        map[channels_ + c] = static_cast<T>(covariance / deviation * rounding - mean_gradient);
        map[2 * channels_ + c] = static_cast<T>(1 / deviation);
      }
    }
    parameter_sums_.add(chunk, scratch,
                        [&](Index i) { return i < channels_ ? sums[i] : products[i - channels_]; });
  }

  /// Calls `visit(chunk, example)`, with a chunk that starts its task only at its first example.
  template <class Visit>
  void for_examples(const Visit& visit) const {
    examples_.run([&](Chunk chunk) {
      for (Index n = chunk.first_row; n < chunk.first_row + chunk.rows.count; ++n) {
        visit(chunk, n);
        chunk.starts_task = false;
      }
    });
  }

  [[nodiscard]] ColumnMap<T> forward_map(Operands<T> step, Index example) const {
    const T* map = forward_map_.in(step.saved(), example);
    return {map, map + channels_, map + 2 * channels_};
  }
  [[nodiscard]] const T* first_pixel(Operands<T> step, Index example) const {
    return step.input() + example * layer_.output_shape.elements();
  }
  [[nodiscard]] double length_of(Operands<T> step, Index example) const {
    return static_cast<double>(input_lengths(layer_, step.lengths())[example]);
  }

  const Layer& layer_;
  GroupNorm settings_;
  Index channels_;
  Blocks groups_;
  RowTasks tasks_;
  RowTasks examples_;
  Epilogue<T> epilogue_;
  NormPasses<T> passes_;
  Slot<Moments> moments_;
  Slot<T> forward_map_;  ///< centres, slopes and offsets
  WorkerSlot<double> origins_;
  ColumnTotals<double> shifts_;
  ColumnTotals<double> squares_;
  Slot<T> backward_map_;                 ///< slopes, offsets and scales
  ColumnTotals<double> parameter_sums_;  ///< of the biases, and then of the weights
};

}  // namespace

HelperChoice make_group_norm(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<GroupNormHelper>(request, set);
}

}  // namespace lamina::cpu
