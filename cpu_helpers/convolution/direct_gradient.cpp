#include <vector>

#include "cpu_helpers/convolution/bands.hpp"
#include "cpu_helpers/convolution/convolution_passes.hpp"
#include "cpu_helpers/matrix_product.hpp"

namespace lamina::cpu {
namespace {

// A tile this large pays for copying both operands, and still fits the second-level cache.
constexpr Index tile_depth = 400;
constexpr Index tile_row_bytes = 768;
constexpr Index gradient_band_outputs = 256;

/// The forward product with its two tables swapped, so that the taps are its rows and a band's
/// outputs are its depth.
///
/// A task owns one tile of [some planes' taps, some output channels] and sums it over a run of
/// bands. Small weights make few tiles, so they get several runs, which are added up afterwards.
template <class T>
class DirectGradient final : public FilterGradient<T> {
 public:
  explicit DirectGradient(const PassRequest<T>& request)
      : kernels_(request.kernels),
        sweep_(request.sweep),
        bands_(sweep_, gradient_band_outputs, Bands<T>::Reading::copy),
        threads_(request.threads),
        panel_width_(kernels_.panel_width(sweep_.destination_channels)),
        planes_(Blocks::up_to(bands_.planes(), tile_depth / bands_.depth_of({0, 1}).size())),
        channels_(
            Blocks::up_to(sweep_.destination_channels, tile_row_bytes / sizeof(T), panel_width_)),
        runs_(Blocks::split(bands_.count(), ceil_div(enough_tasks, tile_count()))),
        own_tile_(this->scratch_bytes_, tile_size()),
        partial_tiles_(this->scratch_bytes_, tile_size(),
                       runs_.count() == 1 ? 0 : tile_count() * runs_.count()),
        buffers_(this->scratch_bytes_, bands_.buffer_size(planes_.size())),
        packed_upstream_(this->scratch_bytes_, bands_.most_outputs() * channels_.size()) {}

  void run(const T* input, const T* upstream, T* gradient, Scratch scratch) const override {
    const Index runs = runs_.count();
    run_tasks(threads_, tile_count() * runs, [&](Index task, int worker) {
      const Tile part = tile(task % tile_count());
      T* sums = own_tile_.in(scratch, worker);
      sum_run(part, runs_[task / tile_count()], input, upstream, sums, scratch, worker);
      if (runs == 1) return unpack(part, {0, part.depth.size()}, sums, gradient);
      std::copy_n(sums, part.depth.size() * channels_.size(), partial_tiles_.in(scratch, task));
    });
    if (runs == 1) return;
    const Blocks slices(tile(0).depth.size(), 2 * line_values<T>);
    run_tasks(threads_, tile_count() * slices.count(), [&](Index task, int worker) {
      const Index index = task / slices.count();
      const Tile part = tile(index);
      Range rows = slices[task % slices.count()];
      rows.end = std::min(rows.end, part.depth.size());
      if (rows.size() <= 0) return;
      const Index first = rows.begin * channels_.size();
      T* sums = own_tile_.in(scratch, worker);
      for (Index run = 1; run < runs; ++run) {
        kernels_.add((run == 1 ? partial_tiles_.in(scratch, index) : sums) + first,
                     partial_tiles_.in(scratch, run * tile_count() + index) + first,
                     rows.size() * channels_.size(), sums + first);
      }
      unpack(part, rows, sums, gradient);
    });
  }

 private:
  struct Tile {
    Index group;
    Range planes;
    Range depth;
    Range channels;
  };

  /// In a buffer that holds only its tile's planes.
  [[nodiscard]] std::span<const Index> tap_offsets() const {
    return tap_offsets_.get(bands_.depth(), [&](std::vector<Index>& offsets) {
      const Index buffer_size = bands_.buffer_size(planes_.size());
      for (const Index offset : bands_.tap_offsets()) offsets.push_back(offset % buffer_size);
    });
  }

  /// A tile's sums have their rows in the order of the weights, so that one transpose stores them.
  [[nodiscard]] std::span<const Index> sum_rows() const {
    return sum_rows_.get(bands_.depth(), [&](std::vector<Index>& offsets) {
      const Index rows = tile(0).depth.size();
      for (const Index weight : bands_.weight_offsets()) {
        offsets.push_back(weight % rows * channels_.size());
      }
    });
  }

  [[nodiscard]] Index tile_size() const { return tile(0).depth.size() * channels_.size(); }
  [[nodiscard]] Index tile_count() const {
    return sweep_.groups * planes_.count() * channels_.count();
  }

  [[nodiscard]] Tile tile(Index index) const {
    const Range planes = planes_[index % planes_.count()];
    const Index block = index / planes_.count();
    return {block / channels_.count(), planes, bands_.depth_of(planes),
            channels_[block % channels_.count()]};
  }

  void sum_run(const Tile& part, Range run, const T* input, const T* upstream, T* sums,
               Scratch scratch, int worker) const {
    T* buffer = buffers_.in(scratch, worker);
    T* panels = packed_upstream_.in(scratch, worker);
    const Index pixel = sweep_.destination_pixel();
    input += part.group * sweep_.source_channels;
    upstream += part.group * sweep_.destination_channels + part.channels.begin;
    for (Index index = run.begin; index < run.end; ++index) {
      const auto band = bands_[index];
      const std::span<const Index> corners = bands_.corner_offsets(band);
      const Rows outputs{std::ssize(corners), part.channels.size(), pixel};
      const T* rows = upstream + bands_.destination_start(band);
      const bool is_last = index + 1 == bands_.count();
      Upcoming next;
      if (index + 1 < run.end) {
        bands_.add_source(bands_[index + 1], part.planes, input, next);
        next.add(rows + outputs.count * pixel, outputs);
      }
      bands_.load(band, part.planes, input, buffer);
      // Pixels that fill just one panel are as good as packed. The kernel reads whole vectors, for
      // which the last pixel may have no room.
      const bool is_packed =
          pixel <= panel_width_ && sweep_.groups == 1 && pixel >= kernels_.lanes && !is_last;
      if (!is_packed) kernels_.pack(rows, outputs, panel_width_, panels);
      kernels_.multiply({.a = buffer,
                         .a_rows = tap_offsets().subspan(part.depth.begin, part.depth.size()),
                         .a_depth = corners,
                         .b = is_packed ? rows : panels,
                         .panel_width = panel_width_,
                         .columns = part.channels.size(),
                         .c = sums,
                         .c_rows = sum_rows().data() + part.depth.begin,
                         .accumulate = index != run.begin,
                         .upcoming = next.over(part.depth.size() * outputs.columns * outputs.count),
                         .b_step = is_packed ? pixel : panel_width_});
    }
  }

  void unpack(const Tile& part, Range rows, const T* sums, T* gradient) const {
    T* filters = gradient + part.group * sweep_.group_weights();
    kernels_.transpose(
        sums + rows.begin * channels_.size(), {rows.size(), part.channels.size(), channels_.size()},
        filters + part.channels.begin * bands_.depth() + part.depth.begin + rows.begin,
        bands_.depth());
  }

  const Kernels<T>& kernels_;
  Sweep sweep_;
  Bands<T> bands_;
  int threads_;
  Index panel_width_;
  Blocks planes_;
  Blocks channels_;
  Blocks runs_;
  OffsetTable tap_offsets_;
  OffsetTable sum_rows_;
  WorkerSlot<T> own_tile_;
  Slot<T> partial_tiles_;  ///< [run][tile], if there are several runs
  WorkerSlot<T> buffers_;
  WorkerSlot<T> packed_upstream_;
};

/// For a 1x1 convolution, the weights' gradient is the plain product upstream^T * input.
template <class T>
class PointwiseGradient final : public FilterGradient<T> {
 public:
  explicit PointwiseGradient(const PassRequest<T>& request)
      : product_(request.kernels,
                 {.rows = request.sweep.destination_channels,
                  .columns = request.sweep.source_channels,
                  .depth = request.sweep.batch * request.sweep.rows.outputs *
                           request.sweep.columns.outputs,
                  .a_transposed = true},
                 request.threads, this->scratch_bytes_) {}

  void run(const T* input, const T* upstream, T* gradient, Scratch scratch) const override {
    product_.run(upstream, input, gradient, scratch);
  }

 private:
  MatrixProduct<T> product_;
};

}  // namespace

template <class T>
std::unique_ptr<FilterGradient<T>> make_direct_gradient(const PassRequest<T>& request) {
  const Sweep& sweep = request.sweep;
  if (sweep.is_pointwise() && sweep.groups == 1 && sweep.source_channels >= request.kernels.lanes) {
    return std::make_unique<PointwiseGradient<T>>(request);
  }
  return std::make_unique<DirectGradient<T>>(request);
}

template std::unique_ptr<FilterGradient<float>> make_direct_gradient(const PassRequest<float>&);
template std::unique_ptr<FilterGradient<double>> make_direct_gradient(const PassRequest<double>&);

}  // namespace lamina::cpu
