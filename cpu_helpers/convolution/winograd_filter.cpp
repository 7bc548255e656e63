#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "cpu_helpers/convolution/winograd_tiles.hpp"

namespace lamina::cpu {
namespace {

/// A task transforms the inputs of a block of tiles. For each block of destination channels it then
/// multiplies, point by point, and transforms back, so that transformed values stay in its cache.
///
/// Transformed weights are several times the size of the weights. If few tiles share them and they
/// are used only once, each task makes its own as it goes, and they never reach memory.
template <class T>
class WinogradFilter final : public Filter<T> {
 public:
  WinogradFilter(const PassRequest<T>& request, WinogradPoints points)
      : kernels_(request.kernels),
        precision_(request.precision),
        sweep_(request.sweep),
        threads_(request.threads),
        points_(points),
        tiles_(request, points, this->scratch_bytes_),
        packs_as_it_goes_(!request.packs_once && tiles_.count() <= few_tiles),
        width_(kernels_.panel_width(sweep_.destination_channels)),
        depths_(Blocks::up_to(sweep_.source_channels,
                              packs_as_it_goes_ ? own_depth : tiles_.most_channels,
                              kernels_.lanes)),
        columns_(Blocks::up_to(
            sweep_.destination_channels,
            std::max<Index>((packs_as_it_goes_ ? 2 : 4) * cache_line / sizeof(T), width_), width_)),
        blocks_(split_tiles()),
        shares_(split_columns()),
        input_step_(staggered<T>(blocks_.size() * depths_.size())),
        sum_step_(staggered<T>(blocks_.size() * columns_.size())),
        input_rows_(strided_offsets(blocks_.size(), depths_.size())),
        input_depth_(strided_offsets(depths_.size(), 1)),
        sum_rows_(strided_offsets(blocks_.size(), columns_.size())),
        spread_block_(this->scratch_bytes_, 1),
        inputs_(this->scratch_bytes_, depths_.count() * points.count() * input_step_),
        sums_(this->scratch_bytes_, points.count() * sum_step_),
        taps_(this->scratch_bytes_, staged_depth * sweep_.taps() * width_),
        halfway_(this->scratch_bytes_, staged_depth * points.count() * width_),
        own_weights_(this->scratch_bytes_, packs_as_it_goes_ ? block_size() : 0),
        evaluate_rows_(
            kernels_.transform_kernel({Transform::Kind::evaluate, points.rows, sweep_.rows.taps})),
        evaluate_columns_(kernels_.transform_kernel(
            {Transform::Kind::evaluate, points.columns, sweep_.columns.taps})) {}

  [[nodiscard]] Index packed_size() const override {
    return packs_as_it_goes_ ? 0 : columns_.count() * depths_.count() * block_size();
  }

  void pack(const T* weights, const T* scales, T* packed, Scratch scratch) const override {
    run_tasks(threads_, columns_.count() * depths_.count(), [&](Index task, int worker) {
      pack_block(weights, scales, columns_[task / depths_.count()], depths_[task % depths_.count()],
                 packed + task * block_size(), scratch, worker);
    });
  }

  bool run(const T* source, const T* packed, const Finish<T>& finish,
           Scratch scratch) const override {
    std::atomic<bool> is_finite = true;
    for (int worker = 0; worker < threads_; ++worker) *spread_block_.in(scratch, worker) = -1;
    run_tasks(threads_, blocks_.count() * shares_.count(), [&](Index task, int worker) {
      const Range tiles = blocks_[task % blocks_.count()];
      const Range share = shares_[task / blocks_.count()];
      spread(task % blocks_.count(), source, scratch, worker);
      for (Index block = share.begin; block < share.end; ++block) {
        const Range channels = columns_[block];
        Upcoming next;
        tiles_.add_outputs(tiles, finish.sums + channels.begin, channels.size(), next);
        if (tiles.end < tiles_.count()) {
          const Range coming = blocks_[task % blocks_.count() + 1];
          const Range part = Blocks::split(coming.size(), share.size())[block - share.begin];
          tiles_.add_inputs({coming.begin + part.begin, coming.begin + part.end}, source,
                            sweep_.source_channels, next);
        }
        multiply(tiles.size(), block, packed, next, scratch, worker);
        if (!tiles_.collect_outputs(
                tiles, {sums_.in(scratch, worker), channels.size(), columns_.size(), sum_step_},
                finish.bias == nullptr ? nullptr : finish.bias + channels.begin,
                finish.sums + channels.begin, tiles_.workspace(scratch, worker))) {
          is_finite = false;
        }
      }
      finish_tiles(tiles, {columns_[share.begin].begin, columns_[share.end - 1].end}, finish);
    });
    return is_finite;
  }

 private:
  /// The source channels whose weights are transformed together, in the first-level cache.
  static constexpr Index staged_depth = 8;
  static constexpr Index few_tiles = 64;
  /// The source channels of a block of weights that a task makes for itself.
  static constexpr Index own_depth = 64;
  static constexpr Index least_share_channels = 64;

  [[nodiscard]] Blocks split_tiles() const {
    if (packs_as_it_goes_) return {tiles_.count(), tiles_.count()};
    const Index tile_bytes =
        points_.count() * (sweep_.source_channels + columns_.size()) * sizeof(T);
    const Index fitting = kernels_.cache_bytes * 3 / 5 / tile_bytes / tile_rows * tile_rows;
    const Index wanted = std::clamp<Index>(fitting, 4 * tile_rows, 8 * tile_rows);
    // The number of blocks is made even, because with so few an odd one would leave one of two
    // threads idle.
    const Index count = ceil_div(tiles_.count(), wanted);
    return Blocks::split(tiles_.count(), count == 1 ? 1 : round_up(count, 2),
                         count >= 16 ? tile_rows : 2);
  }

  /// Each share of the columns transforms the inputs again, so they are split only when the tiles
  /// make too few tasks. That changes the order of no sum, so it may depend on the number of
  /// threads.
  [[nodiscard]] Blocks split_columns() const {
    const Index least = ceil_div(least_share_channels, columns_.size());
    return Blocks::split(columns_.count(), std::min(ceil_div(4 * Index{threads_}, blocks_.count()),
                                                    columns_.count() / least));
  }

  /// The transformed weights of one block of columns and depth lie as [point][panel][depth][panel's
  /// column]. These are the sizes of one point and of the whole block.
  [[nodiscard]] Index point_size() const { return staggered<T>(columns_.size() * depths_.size()); }
  [[nodiscard]] Index block_size() const { return points_.count() * point_size(); }

  [[nodiscard]] T* inputs_of(Index depth_block, Scratch scratch, int worker) const {
    return inputs_.in(scratch, worker) + depth_block * points_.count() * input_step_;
  }

  /// A worker that takes several shares of one block transforms its inputs once.
  void spread(Index block, const T* source, Scratch scratch, int worker) const {
    if (std::exchange(*spread_block_.in(scratch, worker), block) == block) return;
    for (Index d = 0; d < depths_.count(); ++d) {
      tiles_.spread_inputs(
          blocks_[block], source + depths_[d].begin,
          {inputs_of(d, scratch, worker), depths_[d].size(), depths_.size(), input_step_},
          tiles_.workspace(scratch, worker));
    }
  }

  /// Adds the layer's weights for one block, where those of all columns follow each other.
  void add_weights(const T* weights, Index block, Upcoming& upcoming) const {
    if (block == columns_.count() * depths_.count()) return;
    std::pair down{columns_[block / depths_.count()], sweep_.destination_weight_stride};
    std::pair across{depths_[block % depths_.count()], sweep_.source_weight_stride};
    if (down.second < across.second) std::swap(down, across);
    upcoming.add(weights + down.first.begin * down.second + across.first.begin * across.second,
                 {down.first.size(), across.first.size() * across.second, down.second});
  }

  void multiply(Index tiles, Index block, const T* weights, Upcoming& images, Scratch scratch,
                int worker) const {
    const Index columns = round_up(columns_[block].size(), kernels_.lanes);
    const Index work = points_.count() * tiles * columns;
    for (Index d = 0; d < depths_.count(); ++d) {
      T* own = own_weights_.in(scratch, worker);
      Upcoming next_weights;
      if (packs_as_it_goes_) {
        pack_block(weights, nullptr, columns_[block], depths_[d], own, scratch, worker);
        add_weights(weights, block * depths_.count() + d + 1, next_weights);
      }
      kernels_.multiply(
          {.a = inputs_of(d, scratch, worker),
           .a_rows = std::span(input_rows_).first(tiles),
           .a_depth = std::span(input_depth_).first(depths_[d].size()),
           .b = packs_as_it_goes_ ? own : weights + (block * depths_.count() + d) * block_size(),
           .panel_width = width_,
           .columns = columns,
           .c = sums_.in(scratch, worker),
           .c_rows = sum_rows_.data(),
           .accumulate = d > 0,
           .upcoming = packs_as_it_goes_ ? next_weights.over(work * depths_[d].size())
                                         : images.over(work * sweep_.source_channels),
           .repeats = {points_.count(), input_step_, point_size(), sum_step_}});
    }
  }

  void pack_block(const T* weights, const T* scales, Range columns, Range depth, T* packed,
                  Scratch scratch, int worker) const {
    T* taps = taps_.in(scratch, worker);
    T* halfway = halfway_.in(scratch, worker);
    for (Index column = columns.begin; column < columns.end; column += width_) {
      const Range panel{column, std::min(column + width_, columns.end)};
      for (Index c = depth.begin; c < depth.end; c += staged_depth) {
        const Range part{c, std::min(c + staged_depth, depth.end)};
        stage_weights(kernels_, sweep_, weights, scales, {panel, part, width_, precision_}, taps);
        transform_weights(
            taps, part.size(), halfway,
            packed + (column - columns.begin) * depth.size() + (c - depth.begin) * width_);
      }
    }
  }

  /// `taps` lies as [source channel][kernel row][kernel column][panel's column].
  void transform_weights(const T* taps, Index channels, T* halfway, T* to) const {
    const Progression& rows = sweep_.rows.kernel;
    const Progression& columns = sweep_.columns.kernel;
    const Index row = columns.extent * width_;
    evaluate_rows_({{taps + rows.first * row, rows.step * row, rows.extent * row},
                    {halfway, channels * row, row},
                    channels,
                    row});
    for (Index i = 0; i < points_.rows; ++i) {
      evaluate_columns_(
          {{halfway + i * channels * row + columns.first * width_, columns.step * width_, row},
           {to + i * points_.columns * point_size(), point_size(), width_},
           channels,
           width_});
    }
  }

  /// Applies the epilogue a row of pixels at a time, for each run of tiles that lie side by side.
  void finish_tiles(Range tiles, Range channels, const Finish<T>& finish) const {
    if (finish.is_empty()) return;
    const Index pixel = sweep_.destination_channels;
    tiles_.for_runs(tiles, [&](const auto& run) {
      for (Index y = 0; y < run.rows.size(); ++y) {
        finish(tiles_.destination_of(run) + y * sweep_.columns.outputs * pixel + channels.begin,
               {run.columns.size(), channels.size(), pixel});
      }
    });
  }

  const Kernels<T>& kernels_;
  Precision precision_;
  Sweep sweep_;
  int threads_;
  WinogradPoints points_;
  WinogradTiles<T> tiles_;
  bool packs_as_it_goes_;
  Index width_;  ///< of a panel
  Blocks depths_;
  Blocks columns_;
  Blocks blocks_;  ///< of tiles
  Blocks shares_;  ///< of the blocks of columns
  Index input_step_;
  Index sum_step_;
  std::vector<Index> input_rows_;
  std::vector<Index> input_depth_;
  std::vector<Index> sum_rows_;
  WorkerSlot<Index> spread_block_;  ///< the one that `inputs_` holds
  WorkerSlot<T> inputs_;            ///< [block of depth][point][tile][channel]
  WorkerSlot<T> sums_;              ///< [point][tile][channel]
  WorkerSlot<T> taps_;
  WorkerSlot<T> halfway_;
  WorkerSlot<T> own_weights_;
  TransformKernel<T> evaluate_rows_;
  TransformKernel<T> evaluate_columns_;
};

}  // namespace

template <class T>
std::unique_ptr<Filter<T>> make_winograd_filter(const PassRequest<T>& request,
                                                WinogradPoints points) {
  return std::make_unique<WinogradFilter<T>>(request, points);
}

template std::unique_ptr<Filter<float>> make_winograd_filter(const PassRequest<float>&,
                                                             WinogradPoints);
template std::unique_ptr<Filter<double>> make_winograd_filter(const PassRequest<double>&,
                                                              WinogradPoints);

}  // namespace lamina::cpu
