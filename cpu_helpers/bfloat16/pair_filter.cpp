#include <algorithm>

#include "cpu_helpers/bfloat16/pair_bands.hpp"
#include "cpu_helpers/bfloat16/pair_passes.hpp"

namespace lamina::cpu {
namespace {

/// A band has enough outputs to pay for fetching the weights, unless threads would then be idle.
/// That changes the order of no sum.
Index pair_band_outputs(const Sweep& sweep, int threads) {
  const Index outputs = sweep.groups * sweep.batch * sweep.rows.outputs * sweep.columns.outputs;
  return std::clamp<Index>(ceil_div(outputs, threads), 64, 512);
}

/// Runs each group of a sweep as a product of [outputs, depth] by [depth, destination channels].
///
/// The packed weights are [group][panel][kernel row][window][destination], and then a scale for
/// each destination. The scales apply to the sums, because scaled weights would be rounded twice.
class PairFilter final : public Filter<float> {
 public:
  PairFilter(const PassRequest<float>& request, const Bfloat16Unit& unit)
      : kernels_(request.kernels),
        unit_(unit),
        sweep_(request.sweep),
        threads_(request.threads),
        bands_(kernels_, sweep_, PairBands::Pairing::channels, sweep_.source_channels,
               pair_band_outputs(sweep_, threads_)),
        window_(bands_.window_size(sweep_.source_channels)),
        panel_size_(sweep_.rows.taps * window_ * pair_panel),
        panels_(sweep_.destination_channels, pair_panel),
        sources_(Blocks::up_to(sweep_.source_channels, staged_lines / kernel_size(), 2)),
        shares_(Blocks::split(sweep_.destination_channels, share_count(), pair_panel)),
        sums_stride_(staggered<float>(std::min(shares_.size(), sums_columns))),
        buffers_(scratch_bytes_, bands_.buffer_size()),
        steps_(scratch_bytes_, sweep_.rows.taps * window_ / tile_side),
        sums_(scratch_bytes_, bands_.most_outputs() * sums_stride_),
        staged_(scratch_bytes_, sources_.size() * kernel_size() * pair_panel) {}

  [[nodiscard]] Index packed_size() const override {
    return weights_size() + sweep_.destination_pixel();
  }

  void pack(const float* weights, const float* scales, Pair* packed,
            Scratch scratch) const override {
    const Index parts = sources_.count();
    run_tasks(threads_, sweep_.groups * panels_.count() * parts, [&](Index task, int worker) {
      const Index panel = task / parts;
      const WeightBlock block{panels_[panel % panels_.count()], sources_[task % parts], pair_panel};
      const float* group = weights + panel / panels_.count() * sweep_.group_weights();
      float* staged = staged_.in(scratch, worker);
      Pair* to = packed + panel * panel_size_;
      if (kernel_size() == 1) {
        pair_matrix(group, block, staged, to);
      } else {
        stage_weights<float>(kernels_, sweep_, group, nullptr, block, staged);
        pair_kernels(staged, block.sources, to);
      }
      if (block.sources.begin == 0) clear_gaps(to);
    });
    for (Index c = 0; c < sweep_.destination_pixel(); ++c) {
      packed[weights_size() + c] = scales == nullptr ? 1 : scales[c];
    }
  }

  bool run(const float* source, const Pair* packed, const Finish<float>& finish,
           Scratch scratch) const override {
    const Index band_tasks = sweep_.groups * shares_.count();
    run_tasks(threads_, bands_.count() * band_tasks, [&](Index task, int worker) {
      const PairBands::Band band = bands_[task / band_tasks];
      const Index group = task % band_tasks / shares_.count();
      const Range share = shares_[task % shares_.count()];
      Pair* buffer = buffers_.in(scratch, worker);
      float* sums = sums_.in(scratch, worker);
      bands_.load(band, source + group * sweep_.source_channels, sweep_.source_channels, buffer);
      const std::span<const Index> steps = list_steps(band, steps_.in(scratch, worker));
      for (Index column = share.begin; column < share.end; column += sums_columns) {
        const Index columns = std::min(sums_columns, share.end - column);
        unit_.multiply({.a = buffer,
                        .a_stride = bands_.window_stride(),
                        .a_steps = steps,
                        .b = packed + (group * panels_.count() + column / pair_panel) * panel_size_,
                        .b_stride = pair_panel,
                        .panel_step = panel_size_,
                        .c = sums,
                        .c_stride = sums_stride_,
                        .rows = band.outputs(),
                        .columns = columns,
                        .b_is_far = panels_.count() * panel_size_ > cached_weights});
        const Index first = group * sweep_.destination_channels + column;
        store(band, {first, first + columns}, sums, packed + weights_size(), finish);
      }
    });
    return true;
  }

 private:
  static constexpr Index staged_lines = 192;      // they stay in the first-level cache
  static constexpr Index sums_columns = 128;      // a band's sums stay in the second
  static constexpr Index cached_weights = 65536;  // and so do this many pairs, from band to band

  [[nodiscard]] Index kernel_size() const {
    return sweep_.rows.kernel.extent * sweep_.columns.kernel.extent;
  }
  [[nodiscard]] Index weights_size() const { return sweep_.groups * panels_.count() * panel_size_; }

  /// Each share copies its band again, so there are only as many as keep the threads evenly busy.
  [[nodiscard]] Index share_count() const {
    const Index tasks = bands_.count() * sweep_.groups;
    return tasks % threads_ == 0 ? 1 : ceil_div(2 * Index{threads_}, tasks);
  }

  /// Weights of 1x1 need no staging. Those that must be transposed are paired first, which halves
  /// that work.
  void pair_matrix(const float* weights, const WeightBlock& block, Pair* staged,
                   Pair* panel) const {
    const Index destinations = block.destinations.size();
    const Index sources = block.sources.size();
    const float* corner = weights + block.destinations.begin * sweep_.destination_weight_stride +
                          block.sources.begin * sweep_.source_weight_stride;
    Pair* to = panel + block.sources.begin / 2 * pair_panel;
    if (sweep_.source_weight_stride > 1) {
      return pair_lines(corner, {sources, destinations, sweep_.source_weight_stride}, to);
    }
    const Index pairs = ceil_div(sources, 2);
    kernels_.pair_columns(corner, {destinations, sources, sweep_.destination_weight_stride}, staged,
                          pairs);
    kernels_.transpose(staged, {destinations, pairs}, to, pair_panel);
  }

  /// From `stage_weights` to their places in a panel.
  void pair_kernels(const float* staged, Range sources, Pair* panel) const {
    const Index pixel = bands_.pixel_size(sweep_.source_channels);
    for (Index i = 0; i < sweep_.rows.taps; ++i) {
      for (Index j = 0; j < sweep_.columns.taps; ++j) {
        pair_lines(staged + sweep_.weight_of_tap(i, j) * pair_panel,
                   {sources.size(), pair_panel, kernel_size() * pair_panel},
                   panel + (i * window_ + j * pixel + sources.begin / 2) * pair_panel);
      }
    }
  }

  /// Each two lines become one row of a panel.
  void pair_lines(const float* from, Rows lines, Pair* to) const {
    const Index pairs = lines.count / 2;
    kernels_.pair_rows(from, from + lines.stride, {pairs, lines.columns, 2 * lines.stride}, to,
                       pair_panel);
    if (lines.count % 2 == 0) return;
    kernels_.pair_rows(from + 2 * pairs * lines.stride, nullptr, {1, lines.columns},
                       to + pairs * pair_panel, pair_panel);
  }

  /// The rows that fill each window up to a whole step.
  void clear_gaps(Pair* panel) const {
    const Index used = sweep_.columns.taps * bands_.pixel_size(sweep_.source_channels);
    for (Index i = 0; i < sweep_.rows.taps; ++i) {
      std::fill_n(panel + (i * window_ + used) * pair_panel, (window_ - used) * pair_panel,
                  Pair{0});
    }
  }

  std::span<const Index> list_steps(const PairBands::Band& band, Index* steps) const {
    Index* end = steps;
    for (Index i = 0; i < sweep_.rows.taps; ++i) {
      for (Index k = 0; k < window_; k += tile_side) *end++ = bands_.start_of(band, i) + k;
    }
    return {steps, end};
  }

  void store(const PairBands::Band& band, Range channels, const float* sums, const float* scales,
             const Finish<float>& finish) const {
    const std::optional<Clamp<float>> clamp = finish.clamp();
    const SumsMap<float> map{
        .scale = scales + channels.begin,
        .bias = finish.bias == nullptr ? nullptr : finish.bias + channels.begin,
        .clamp = clamp.value_or(Clamp<float>{})};
    bands_.for_runs(band, [&](const PairBands::Run& run) {
      const Index offset = run.offset + channels.begin;
      kernels_.store_sums(sums + run.first_output * sums_stride_,
                          {band.columns.size(), channels.size(), sums_stride_}, map,
                          finish.sums + offset, run.pixel_step);
      if (!clamp) finish(offset, {band.columns.size(), channels.size(), run.pixel_step});
    });
  }

  const Kernels<float>& kernels_;
  const Bfloat16Unit& unit_;
  Sweep sweep_;
  int threads_;
  PairBands bands_;
  Index window_;
  Index panel_size_;
  Blocks panels_;
  Blocks sources_;
  Blocks shares_;
  Index sums_stride_;
  WorkerSlot<Pair> buffers_;
  WorkerSlot<Index> steps_;
  WorkerSlot<float> sums_;
  WorkerSlot<float> staged_;
};

}  // namespace

std::unique_ptr<Filter<float>> make_pair_filter(const PassRequest<float>& request,
                                                const Bfloat16Unit& unit) {
  return std::make_unique<PairFilter>(request, unit);
}

}  // namespace lamina::cpu
