#include <algorithm>
#include <vector>

#include "cpu_helpers/bfloat16/pair_bands.hpp"
#include "cpu_helpers/bfloat16/pair_passes.hpp"

namespace lamina::cpu {
namespace {

/// For each row of the kernel, the product of the transposed upstream gradient, [destinations,
/// outputs], by a band's windows, [outputs, window].
///
/// A task owns one block of [some destinations, some sources' taps] and sums it over a run of
/// bands. Small weights make few blocks, so they get several runs, which are added up afterwards.
class PairGradient final : public FilterGradient<float> {
 public:
  PairGradient(const PassRequest<float>& request, const Bfloat16Unit& unit)
      : kernels_(request.kernels),
        unit_(unit),
        sweep_(request.sweep),
        threads_(request.threads),
        sources_(Blocks::up_to(sweep_.source_channels,
                               std::clamp(block_taps / sweep_.taps(), tile_side, block_side),
                               tile_side)),
        destinations_(Blocks::up_to(sweep_.destination_channels,
                                    sweep_.taps() == 1 ? block_side : block_side / 2, tile_side)),
        bands_(kernels_, sweep_, PairBands::Pairing::images, sources_[0].size(),
               cached_steps * tile_side),
        runs_(Blocks::split(bands_.count(), run_count())),
        steps_(strided_offsets(bands_.most_outputs() / tile_side, tile_side)),
        paired_stride_(staggered<Pair>(destinations_.size())),
        upstream_stride_(staggered<Pair>(bands_.most_outputs())),
        sums_stride_(staggered<float>(sweep_.rows.taps * bands_.window_size(sources_[0].size()))),
        sums_(scratch_bytes_, destinations_.size() * sums_stride_,
              runs_.count() == 1 ? threads_ : block_count() * runs_.count()),
        buffers_(scratch_bytes_, bands_.buffer_size()),
        paired_(scratch_bytes_, tile_side * paired_stride_ * std::ssize(steps_)),
        upstream_(scratch_bytes_, destinations_.size() * upstream_stride_) {}

  void run(const float* input, const float* upstream, float* gradient,
           Scratch scratch) const override {
    const Index runs = runs_.count();
    run_tasks(threads_, block_count() * runs, [&](Index task, int worker) {
      const Block part = block(task / runs);
      const bool in_place = runs == 1 && is_in_order(part);
      const Sums sums = in_place ? Sums{gradient + offset_of(part), sweep_.source_channels}
                                 : Sums{sums_.in(scratch, runs == 1 ? worker : task), sums_stride_};
      const Range run = runs_[task % runs];
      for (Index band = run.begin; band < run.end; ++band) {
        add_band(part, bands_[band], input, upstream, {sums.first, sums.stride, band > run.begin},
                 scratch, worker);
      }
      if (runs == 1 && !in_place) unpack(part, {0, part.destinations.size()}, sums.first, gradient);
    });
    if (runs > 1) add_runs(gradient, scratch);
  }

 private:
  // A block this large pays for packing both operands, and still fits the second-level cache.
  static constexpr Index block_side = 256;
  static constexpr Index block_taps = 576;
  /// A run of fewer outputs would cost more to store and add than to compute.
  static constexpr Index least_run_outputs = 2048;

  struct Block {
    Index group;
    Range destinations;
    Range sources;
  };
  /// [destination][kernel row][window]
  struct Sums {
    float* first;
    Index stride;
    bool accumulate = false;
  };

  [[nodiscard]] Index block_count() const {
    return sweep_.groups * destinations_.count() * sources_.count();
  }
  [[nodiscard]] Index run_count() const {
    const Index outputs = sweep_.batch * sweep_.rows.outputs * sweep_.columns.outputs;
    return std::min(ceil_div(enough_tasks, block_count()), ceil_div(outputs, least_run_outputs));
  }
  [[nodiscard]] Block block(Index index) const {
    const Index strip = index / sources_.count();
    return {strip / destinations_.count(), destinations_[strip % destinations_.count()],
            sources_[index % sources_.count()]};
  }
  [[nodiscard]] Index offset_of(const Block& part) const {
    return part.group * sweep_.group_weights() +
           (part.destinations.begin * sweep_.source_channels + part.sources.begin) * sweep_.taps();
  }
  /// Whether the sums are whole tiles in the order of the weights, and so can go straight there.
  [[nodiscard]] bool is_in_order(const Block& part) const {
    return sweep_.taps() == 1 && part.destinations.size() % tile_side == 0 &&
           part.sources.size() % tile_side == 0;
  }

  void add_band(const Block& part, const PairBands::Band& band, const float* input,
                const float* upstream, Sums sums, Scratch scratch, int worker) const {
    Pair* windows = buffers_.in(scratch, worker);
    Pair* transposed = upstream_.in(scratch, worker);
    bands_.load(band, input + part.group * sweep_.source_channels + part.sources.begin,
                part.sources.size(), windows);
    pack_upstream(band,
                  upstream + part.group * sweep_.destination_channels + part.destinations.begin,
                  part.destinations.size(), paired_.in(scratch, worker), transposed);
    const Index window = bands_.window_size(part.sources.size());
    for (Index i = 0; i < sweep_.rows.taps; ++i) {
      unit_.multiply({.a = transposed,
                      .a_stride = upstream_stride_,
                      .a_steps = std::span(steps_).first(ceil_div(band.outputs(), tile_side)),
                      .b = windows + bands_.start_of(band, i),
                      .b_stride = bands_.window_stride(),
                      .panel_step = pair_panel,
                      .c = sums.first + i * window,
                      .c_stride = sums.stride,
                      .rows = part.destinations.size(),
                      .columns = window,
                      .accumulate = sums.accumulate});
    }
  }

  void pack_upstream(const PairBands::Band& band, const float* upstream, Index channels,
                     Pair* paired, Pair* transposed) const {
    bands_.for_runs(band, [&](const PairBands::Run& run) {
      const float* first = upstream + run.offset;
      kernels_.pair_rows(first, run.partner == 0 ? nullptr : first + run.partner,
                         {band.columns.size(), channels, run.pixel_step},
                         paired + run.first_output * paired_stride_, paired_stride_);
    });
    const Index depth = round_up(band.outputs(), tile_side);
    std::fill(paired + band.outputs() * paired_stride_, paired + depth * paired_stride_, Pair{0});
    kernels_.transpose(paired, {depth, channels, paired_stride_}, transposed, upstream_stride_);
  }

  void add_runs(float* gradient, Scratch scratch) const {
    const Index strips = destinations_.size() / tile_side;
    run_tasks(threads_, block_count() * strips, [&](Index task, int /*worker*/) {
      const Block part = block(task / strips);
      const Range rows = Blocks(part.destinations.size(), tile_side)[task % strips];
      const Index first_run = task / strips * runs_.count();
      const Index columns = sweep_.rows.taps * bands_.window_size(part.sources.size());
      float* sums = sums_.in(scratch, first_run);
      for (Index run = 1; run < runs_.count(); ++run) {
        const float* other = sums_.in(scratch, first_run + run);
        for (Index k = rows.begin; k < rows.end; ++k) {
          float* row = sums + k * sums_stride_;
          kernels_.add(row, other + k * sums_stride_, columns, row);
        }
      }
      unpack(part, rows, sums, gradient);
    });
  }

  /// The sums of a destination are [tap][source], and its weights [source][tap].
  void unpack(const Block& part, Range rows, const float* sums, float* gradient) const {
    const Index taps = sweep_.taps();
    const Index sources = part.sources.size();
    const Index window = bands_.window_size(sources);
    const Index unbroken = window == sweep_.columns.taps * sources ? taps : sweep_.columns.taps;
    for (Index k = rows.begin; k < rows.end; ++k) {
      const float* from = sums + k * sums_stride_;
      float* to = gradient + offset_of(part) + k * sweep_.source_channels * taps;
      if (taps == 1) {
        std::copy_n(from, sources, to);
        continue;
      }
      for (Index tap = 0; tap < taps; tap += unbroken, from += window) {
        kernels_.transpose(from, {unbroken, sources}, to + tap, taps);
      }
    }
  }

  const Kernels<float>& kernels_;
  const Bfloat16Unit& unit_;
  Sweep sweep_;
  int threads_;
  Blocks sources_;
  Blocks destinations_;
  PairBands bands_;
  Blocks runs_;
  std::vector<Index> steps_;
  Index paired_stride_;
  Index upstream_stride_;
  Index sums_stride_;
  Slot<float> sums_;  ///< [block][run], or one for each worker if there is one run
  WorkerSlot<Pair> buffers_;
  WorkerSlot<Pair> paired_;
  WorkerSlot<Pair> upstream_;
};

}  // namespace

std::unique_ptr<FilterGradient<float>> make_pair_gradient(const PassRequest<float>& request,
                                                          const Bfloat16Unit& unit) {
  return std::make_unique<PairGradient>(request, unit);
}

}  // namespace lamina::cpu
