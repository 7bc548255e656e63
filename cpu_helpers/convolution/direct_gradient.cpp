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
        tile_rows_(strided_offsets(tile(0).depth.size(), channels_.size())),
        partial_tiles_(this->scratch_bytes_, std::ssize(tile_rows_) * channels_.size(),
                       runs_.count() == 1 ? threads_ : tile_count() * runs_.count()),
        buffers_(this->scratch_bytes_, bands_.buffer_size(planes_.size()), threads_),
        packed_upstream_(this->scratch_bytes_, bands_.most_outputs() * channels_.size(), threads_) {
  }

  void run(const T* input, const T* upstream, T* gradient, void* scratch) const override {
    const Index runs = runs_.count();
    run_tasks(threads_, tile_count() * runs, [&](Index task, int worker) {
      const Tile part = tile(task / runs);
      T* sums = partial_tiles_.in(scratch, runs == 1 ? worker : task);
      sum_run(part, runs_[task % runs], input, upstream, sums, scratch, worker);
      if (runs == 1) unpack(part, sums, gradient);
    });
    if (runs == 1) return;
    run_tasks(threads_, tile_count(), [&](Index index, int /*worker*/) {
      const Tile part = tile(index);
      T* sums = partial_tiles_.in(scratch, index * runs);
      for (Index run = 1; run < runs; ++run) {
        const T* other = partial_tiles_.in(scratch, index * runs + run);
        for (Index k = 0; k < part.depth.size(); ++k) {
          const Index row = tile_rows_[k];
          kernels_.add(sums + row, other + row, part.channels.size(), sums + row);
        }
      }
      unpack(part, sums, gradient);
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
               void* scratch, int worker) const {
    T* buffer = buffers_.in(scratch, worker);
    T* panels = packed_upstream_.in(scratch, worker);
    const Index first_channel = part.group * sweep_.destination_channels + part.channels.begin;
    for (Index index = run.begin; index < run.end; ++index) {
      const auto band = bands_[index];
      const std::span<const Index> corners = bands_.corner_offsets(band);
      bands_.load(band, part.planes, input + part.group * sweep_.source_channels, buffer);
      kernels_.pack(upstream + bands_.destination_start(band) + first_channel,
                    {std::ssize(corners), part.channels.size(), sweep_.destination_pixel()},
                    panel_width_, panels);
      kernels_.multiply({.a = buffer,
                         .a_rows = tap_offsets().subspan(part.depth.begin, part.depth.size()),
                         .a_depth = corners,
                         .b = panels,
                         .panel_width = panel_width_,
                         .columns = part.channels.size(),
                         .c = sums,
                         .c_rows = tile_rows_.data(),
                         .accumulate = index != run.begin});
    }
  }

  void unpack(const Tile& part, const T* sums, T* gradient) const {
    const Index stride = channels_.size();
    const auto offsets = bands_.weight_offsets().subspan(part.depth.begin, part.depth.size());
    T* filters = gradient + part.group * sweep_.group_weights();
    if (sweep_.taps() == 1 || sweep_.source_layout == Layout::nchw) {  // the depth is in order
      kernels_.transpose(sums, {part.depth.size(), part.channels.size(), stride},
                         filters + part.channels.begin * bands_.depth() + part.depth.begin,
                         bands_.depth());
      return;
    }
    for (Index c = 0; c < part.channels.size(); ++c) {
      T* filter = filters + (part.channels.begin + c) * bands_.depth();
      for (Index k = 0; k < part.depth.size(); ++k) filter[offsets[k]] = sums[k * stride + c];
    }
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
  std::vector<Index> tile_rows_;
  Slot<T> partial_tiles_;  ///< [tile][run], or one for each worker if there is one run
  Slot<T> buffers_;
  Slot<T> packed_upstream_;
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

  void run(const T* input, const T* upstream, T* gradient, void* scratch) const override {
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
