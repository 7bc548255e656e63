#include <algorithm>
#include <vector>

#include "cpu_helpers/convolution/winograd_tiles.hpp"

namespace lamina::cpu {
namespace {

/// At each point, the transformed weights' gradient is the product of the transformed inputs and
/// the transformed upstream gradient, summed over the tiles. It is transformed back once.
///
/// A task owns a patch of [input channels, output channels] and sums it over a run of tiles. Small
/// weights make few patches, so they get several runs, which are added up afterwards.
template <class T>
class WinogradGradient final : public FilterGradient<T> {
 public:
  WinogradGradient(const PassRequest<T>& request, WinogradPoints points)
      : kernels_(request.kernels),
        sweep_(request.sweep),
        threads_(request.threads),
        points_(points),
        tiles_(request, points, this->scratch_bytes_),
        width_(kernels_.panel_width(sweep_.destination_channels)),
        inputs_(Blocks::up_to(sweep_.source_channels, patch_inputs(), kernels_.lanes)),
        outputs_(Blocks::up_to(sweep_.destination_channels, patch_row_bytes / sizeof(T), width_)),
        runs_(Blocks::split(tiles_.count(), std::min(ceil_div(wanted_tasks, patch_count()),
                                                     ceil_div(tiles_.count(), least_run_tiles)))),
        block_tiles_(Blocks::up_to(runs_.size(), most_block_tiles).size()),
        input_step_(staggered<T>(block_tiles_ * inputs_.size())),
        upstream_step_(staggered<T>(block_tiles_ * outputs_.size())),
        sum_step_(staggered<T>(inputs_.size() * outputs_.size())),
        input_rows_(strided_offsets(inputs_.size(), 1)),
        input_depth_(strided_offsets(block_tiles_, inputs_.size())),
        sum_rows_(strided_offsets(inputs_.size(), outputs_.size())),
        spread_inputs_(this->scratch_bytes_, points.count() * input_step_),
        upstream_(this->scratch_bytes_, points.count() * upstream_step_),
        sums_(this->scratch_bytes_, points.count() * sum_step_),
        own_taps_(this->scratch_bytes_, inputs_.size() * sweep_.taps() * outputs_.size()),
        partials_(this->scratch_bytes_, inputs_.size() * sweep_.taps() * outputs_.size(),
                  runs_.count() == 1 ? 0 : patch_count() * runs_.count()),
        collect_rows_(
            kernels_.transform_kernel({Transform::Kind::collect, points.rows, sweep_.rows.taps})),
        collect_columns_(kernels_.transform_kernel(
            {Transform::Kind::collect, points.columns, sweep_.columns.taps})) {}

  void run(const T* input, const T* upstream, T* gradient, Scratch scratch) const override {
    const Index runs = runs_.count();
    run_tasks(threads_, patch_count() * runs, [&](Index task, int worker) {
      const Patch part = patch(task % patch_count());
      T* taps = runs == 1 ? own_taps_.in(scratch, worker) : partials_.in(scratch, task);
      sum_run(part, runs_[task / patch_count()], input, upstream, gradient, scratch, worker);
      collect(part, sums_.in(scratch, worker), tiles_.workspace(scratch, worker), taps);
      if (runs == 1) unpack(part, taps, gradient);
    });
    if (runs == 1) return;
    const Blocks slices(inputs_.size(), line_values<T>);
    run_tasks(threads_, patch_count() * slices.count(), [&](Index task, int worker) {
      const Index index = task / slices.count();
      Patch part = patch(index);
      const Range slice = slices[task % slices.count()];
      part.inputs = {part.inputs.begin + slice.begin,
                     std::min(part.inputs.begin + slice.end, part.inputs.end)};
      if (part.inputs.size() <= 0) return;
      const Index row = sweep_.taps() * part.outputs.size();
      const auto partial = [&](Index run) {
        return partials_.in(scratch, run * patch_count() + index) + slice.begin * row;
      };
      T* total = own_taps_.in(scratch, worker);
      for (Index run = 1; run < runs; ++run) {
        kernels_.add(run == 1 ? partial(0) : total, partial(run), part.inputs.size() * row, total);
      }
      unpack(part, total, gradient);
    });
  }

 private:
  static constexpr Index patch_row_bytes = 256;
  /// Each run transforms its sums back, so there are few of them, and none is short.
  static constexpr Index wanted_tasks = 8;
  static constexpr Index least_run_tiles = 48;
  static constexpr Index most_block_tiles = 64;

  struct Patch {
    Range inputs;
    Range outputs;
  };

  /// A patch is sized so that its sums at all points about fill the second-level cache.
  [[nodiscard]] Index patch_inputs() const {
    return std::min<Index>(kernels_.cache_bytes / 2048 / sizeof(T), tiles_.most_channels);
  }

  [[nodiscard]] Index patch_count() const { return inputs_.count() * outputs_.count(); }
  [[nodiscard]] Patch patch(Index index) const {
    return {inputs_[index % inputs_.count()], outputs_[index / inputs_.count()]};
  }

  void sum_run(const Patch& part, Range run, const T* input, const T* upstream, const T* gradient,
               Scratch scratch, int worker) const {
    T* a = spread_inputs_.in(scratch, worker);
    T* b = upstream_.in(scratch, worker);
    T* workspace = tiles_.workspace(scratch, worker);
    // The product reads whole vectors, and stale values past the last channel could be denormal,
    // which would slow it down.
    if (part.outputs.size() % kernels_.lanes != 0)
      std::fill_n(b, points_.count() * upstream_step_, T{0});
    for (Index first = run.begin; first < run.end; first += block_tiles_) {
      const Range tiles{first, std::min(first + block_tiles_, run.end)};
      tiles_.spread_inputs(tiles, input + part.inputs.begin,
                           {a, part.inputs.size(), inputs_.size(), input_step_}, workspace);
      tiles_.evaluate_outputs(tiles, upstream + part.outputs.begin,
                              {b, part.outputs.size(), outputs_.size(), upstream_step_}, workspace);
      const Range coming{tiles.end, std::min(tiles.end + block_tiles_, run.end)};
      Upcoming next;
      tiles_.add_inputs(coming, input + part.inputs.begin, part.inputs.size(), next);
      tiles_.add_outputs(coming, upstream + part.outputs.begin, part.outputs.size(), next);
      if (coming.size() == 0 && runs_.count() == 1) add_weights(part, gradient, next);
      kernels_.multiply({.a = a,
                         .a_rows = std::span(input_rows_).first(part.inputs.size()),
                         .a_depth = std::span(input_depth_).first(tiles.size()),
                         .b = b,
                         .panel_width = width_,
                         .columns = round_up(part.outputs.size(), kernels_.lanes),
                         .c = sums_.in(scratch, worker),
                         .c_rows = sum_rows_.data(),
                         .accumulate = first != run.begin,
                         .upcoming = next.over(points_.count() * part.inputs.size() *
                                               part.outputs.size() * tiles.size()),
                         .b_step = outputs_.size(),
                         .panel_step = width_,
                         .repeats = {points_.count(), input_step_, upstream_step_, sum_step_}});
    }
  }

  /// Transforms the sums back into `taps`, which lies as [input channel][kernel row][kernel
  /// column][output channel].
  void collect(const Patch& part, const T* sums, T* workspace, T* taps) const {
    const Index count = part.outputs.size();
    const Index halfway_row = points_.columns * count;
    for (Index c = 0; c < part.inputs.size(); ++c) {
      collect_rows_({{sums + sum_rows_[c], points_.columns * sum_step_, sum_step_},
                     {workspace, halfway_row, count},
                     points_.columns,
                     count});
      collect_columns_({{workspace, count, halfway_row},
                        {taps + c * sweep_.taps() * count, count, sweep_.columns.taps * count},
                        sweep_.rows.taps,
                        count});
    }
  }

  void add_weights(const Patch& part, const T* gradient, Upcoming& upcoming) const {
    const Index filter = sweep_.destination_weight_stride;
    upcoming.add(gradient + part.outputs.begin * filter + part.inputs.begin * sweep_.taps(),
                 {part.outputs.size(), part.inputs.size() * sweep_.taps(), filter});
  }

  void unpack(const Patch& part, const T* taps, T* gradient) const {
    const Index filter = sweep_.destination_weight_stride;
    kernels_.transpose(taps, {part.inputs.size() * sweep_.taps(), part.outputs.size()},
                       gradient + part.outputs.begin * filter + part.inputs.begin * sweep_.taps(),
                       filter);
  }

  const Kernels<T>& kernels_;
  Sweep sweep_;
  int threads_;
  WinogradPoints points_;
  WinogradTiles<T> tiles_;
  Index width_;  ///< of a panel
  Blocks inputs_;
  Blocks outputs_;
  Blocks runs_;
  Index block_tiles_;
  Index input_step_;
  Index upstream_step_;
  Index sum_step_;
  std::vector<Index> input_rows_;
  std::vector<Index> input_depth_;
  std::vector<Index> sum_rows_;
  WorkerSlot<T> spread_inputs_;  ///< [point][tile][input channel]
  WorkerSlot<T> upstream_;       ///< [point][tile][output channel]
  WorkerSlot<T> sums_;           ///< [point][input channel][output channel]
  WorkerSlot<T> own_taps_;
  Slot<T> partials_;  ///< [run][patch], if there are several runs
  TransformKernel<T> collect_rows_;
  TransformKernel<T> collect_columns_;
};

}  // namespace

template <class T>
std::unique_ptr<FilterGradient<T>> make_winograd_gradient(const PassRequest<T>& request,
                                                          WinogradPoints points) {
  return std::make_unique<WinogradGradient<T>>(request, points);
}

template std::unique_ptr<FilterGradient<float>> make_winograd_gradient(const PassRequest<float>&,
                                                                       WinogradPoints);
template std::unique_ptr<FilterGradient<double>> make_winograd_gradient(const PassRequest<double>&,
                                                                        WinogradPoints);

}  // namespace lamina::cpu
