#include <algorithm>
#include <utility>
#include <vector>

#include "cpu_helpers/convolution/bands.hpp"
#include "cpu_helpers/convolution/convolution_passes.hpp"

namespace lamina::cpu {
namespace {

/// A band has enough outputs to pay for fetching the weights, and few enough that their source and
/// their sums stay in the second-level cache.
template <class T>
Index band_outputs(const Sweep& sweep, Index cache_bytes) {
  const auto reach = [](const SweepAxis& axis) { return std::min(axis.corners.step, axis.taps); };
  const Index values = sweep.source_channels * reach(sweep.rows) * reach(sweep.columns) +
                       std::min<Index>(sweep.destination_channels, 256);
  return std::clamp<Index>(cache_bytes / 2 / sizeof(T) / values, 60, 256);
}

/// Whether to leave out the kernel's rows that fall on padding. Each row of outputs near an edge is
/// then a product of its own, which pays only if it is long enough and much is left out.
bool skips_padded_rows(const Sweep& sweep) {
  constexpr Index least_row = 8;
  const SweepAxis& rows = sweep.rows;
  if (sweep.columns.outputs < least_row || rows.outputs == 1) return false;
  Index inside = 0;
  for (Index tap = 0; tap < rows.taps; ++tap) inside += rows.outputs_inside(tap).size();
  return 10 * inside < 9 * rows.outputs * rows.taps;
}

/// Runs each group of a sweep as a product of [outputs, depth] by [depth, destination channels].
///
/// The depth is ordered as the bands order it, unless it skips padded rows. It is then [kernel row]
/// [plane][kernel column][channel], so that the kernel rows of any output make one run of it.
template <class T>
class DirectFilter final : public Filter<T> {
 public:
  explicit DirectFilter(const PassRequest<T>& request)
      : kernels_(request.kernels),
        precision_(request.precision),
        sweep_(request.sweep),
        bands_(sweep_, band_outputs<T>(sweep_, kernels_.cache_bytes),
               Bands<T>::Reading::in_place_if_possible),
        skips_rows_(skips_padded_rows(sweep_)),
        threads_(request.threads),
        panels_(sweep_.destination_channels, kernels_.panel_width(sweep_.destination_channels)),
        shares_(Blocks::split(sweep_.destination_channels,
                              ceil_div(2 * Index{threads_}, bands_.count() * sweep_.groups),
                              panels_.size())),
        group_size_(panels_.count() * panels_.size() * bands_.depth()),
        buffers_(this->scratch_bytes_, bands_.buffer_size(bands_.planes())),
        staged_(this->scratch_bytes_,
                bands_.channels_of(0).size() * kernel_size() * panels_.size()) {}

  [[nodiscard]] Index packed_size() const override { return sweep_.groups * group_size_; }

  void pack(const T* weights, const T* scales, T* packed, Scratch scratch) const override {
    const Blocks planes =
        Blocks::up_to(bands_.planes(), 512 / std::max<Index>(bands_.depth_of({0, 1}).size(), 1));
    const Index group_tasks = panels_.count() * planes.count();
    run_tasks(threads_, sweep_.groups * group_tasks, [&](Index task, int worker) {
      const Index group = task / group_tasks;
      const Range some = planes[task % planes.count()];
      for (Index plane = some.begin; plane < some.end; ++plane) {
        pack_plane(weights + group * sweep_.group_weights(),
                   scales == nullptr ? nullptr : scales + group * sweep_.destination_channels,
                   panels_[task % group_tasks / planes.count()], plane,
                   packed + group * group_size_, staged_.in(scratch, worker));
      }
    });
  }

  bool run(const T* source, const T* packed, const Finish<T>& finish,
           Scratch scratch) const override {
    const Index band_tasks = sweep_.groups * shares_.count();
    run_tasks(threads_, bands_.count() * band_tasks, [&](Index task, int worker) {
      const auto band = bands_[task / band_tasks];
      const Index group = task % band_tasks / shares_.count();
      const Range channels = shares_[task % shares_.count()];
      const Index first_channel = group * sweep_.destination_channels + channels.begin;
      const Index block = bands_.destination_start(band) + first_channel;
      const std::span<const Index> corners = bands_.corner_offsets(band);
      Upcoming next;
      if (band_tasks == 1 && task + 1 < bands_.count())
        add_band(task + 1, source, finish.sums, next);
      const Product<T> product{
          .a = bands_.load(band, {0, bands_.planes()}, source + group * sweep_.source_channels,
                           buffers_.in(scratch, worker)),
          .a_rows = corners,
          .a_depth = skips_rows_ ? taps_by_row() : bands_.tap_offsets(),
          .b = packed + group * group_size_ + channels.begin * bands_.depth(),
          .panel_width = panels_.size(),
          .columns = channels.size(),
          .c = finish.sums + block,
          .c_rows = bands_.destination_offsets().data(),
          .bias = finish.bias == nullptr ? nullptr : finish.bias + first_channel,
          .clamp = finish.clamp(),
          .a_is_far = bands_.is_in_place(),
          .upcoming = next.over(std::ssize(corners) * channels.size() * bands_.depth())};
      skips_rows_ ? multiply_inside(product, band) : kernels_.multiply(product);
      if (finish.clamp()) return;
      finish(block, {std::ssize(corners), channels.size(), sweep_.destination_pixel()});
    });
    return true;
  }

 private:
  /// Neighbouring rows of outputs share a product if the same kernel rows fall on the source.
  void multiply_inside(const Product<T>& whole, const typename Bands<T>::Band& band) const {
    const Index row_depth = bands_.depth() / sweep_.rows.taps;
    const Index rows = band.images.size() * band.rows.size();
    const auto taps_of = [&](Index row) {
      const Range taps = sweep_.rows.taps_inside(band.rows.begin + row % band.rows.size());
      return std::pair(taps.begin, taps.size());
    };
    for (Index first = 0, end = 0; first < rows; first = end) {
      while (end < rows && taps_of(end) == taps_of(first)) ++end;
      const auto [first_tap, taps] = taps_of(first);
      const Index width = band.columns.size();
      Product<T> part = whole;
      part.a_rows = whole.a_rows.subspan(first * width, (end - first) * width);
      part.c_rows += first * width;
      part.a_depth = whole.a_depth.subspan(first_tap * row_depth, taps * row_depth);
      part.b += first_tap * row_depth * whole.b_step;
      kernels_.multiply(part);
    }
  }

  /// Where one kernel row of one plane starts in the depth.
  [[nodiscard]] Index depth_of(Index plane, Index row, bool is_by_row) const {
    const Range sources = bands_.channels_of(plane);
    const Index before = is_by_row ? row * sweep_.source_channels + sources.begin
                                   : sources.begin * sweep_.rows.taps + row * sources.size();
    return before * sweep_.columns.taps;
  }

  [[nodiscard]] std::span<const Index> taps_by_row() const {
    return taps_by_row_.get(bands_.depth(), [&](std::vector<Index>& offsets) {
      for (Index row = 0; row < sweep_.rows.taps; ++row) {
        for (Index plane = 0; plane < bands_.planes(); ++plane) {
          const auto taps = bands_.tap_offsets().subspan(
              depth_of(plane, row, false), bands_.channels_of(plane).size() * sweep_.columns.taps);
          offsets.insert(offsets.end(), taps.begin(), taps.end());
        }
      }
    });
  }

  /// The product itself fetches a source that it reads in place.
  void add_band(Index index, const T* source, const T* destination, Upcoming& upcoming) const {
    const auto band = bands_[index];
    if (!bands_.is_in_place()) bands_.add_source(band, {0, bands_.planes()}, source, upcoming);
    if (sweep_.rows.destination.step > 1) return;
    const Index pixel = sweep_.destination_pixel();
    upcoming.add(
        destination + bands_.destination_start(band),
        {std::ssize(bands_.corner_offsets(band)), pixel, pixel * sweep_.columns.destination.step});
  }

  void pack_plane(const T* weights, const T* scales, Range channels, Index plane, T* panels,
                  T* staged) const {
    if (sweep_.taps() == 0) return;
    const Index width = panels_.size();
    const Range sources = bands_.channels_of(plane);
    const auto row_start = [&](Index row) {
      return panels + channels.begin * bands_.depth() + depth_of(plane, row, skips_rows_) * width;
    };
    const Index kernel = kernel_size();
    stage_weights(kernels_, sweep_, weights, scales, {channels, sources, width, precision_},
                  kernel == 1 ? row_start(0) : staged);
    if (kernel == 1) return;
    for (Index i = 0; i < sweep_.rows.taps; ++i) {
      T* to = row_start(i);
      for (Index j = 0; j < sweep_.columns.taps; ++j, to += sources.size() * width) {
        kernels_.pack(staged + sweep_.weight_of_tap(i, j) * width,
                      {sources.size(), width, kernel * width}, width, to);
      }
    }
  }

  [[nodiscard]] Index kernel_size() const {
    return sweep_.rows.kernel.extent * sweep_.columns.kernel.extent;
  }

  const Kernels<T>& kernels_;
  Precision precision_;
  Sweep sweep_;
  Bands<T> bands_;
  bool skips_rows_;
  OffsetTable taps_by_row_;
  int threads_;
  Blocks panels_;
  /// The destination channels are split too when the bands alone make too few tasks. That changes
  /// the order of no sum, so this split may depend on the number of threads.
  Blocks shares_;
  Index group_size_;
  WorkerSlot<T> buffers_;
  WorkerSlot<T> staged_;
};

}  // namespace

template <class T>
std::unique_ptr<Filter<T>> make_direct_filter(const PassRequest<T>& request) {
  return std::make_unique<DirectFilter<T>>(request);
}

template std::unique_ptr<Filter<float>> make_direct_filter(const PassRequest<float>&);
template std::unique_ptr<Filter<double>> make_direct_filter(const PassRequest<double>&);

}  // namespace lamina::cpu
