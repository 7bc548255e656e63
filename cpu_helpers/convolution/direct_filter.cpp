#include <algorithm>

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

/// Runs each group of a sweep as a product of [outputs, depth] by [depth, destination channels].
template <class T>
class DirectFilter final : public Filter<T> {
 public:
  explicit DirectFilter(const PassRequest<T>& request)
      : kernels_(request.kernels),
        precision_(request.precision),
        sweep_(request.sweep),
        bands_(sweep_, band_outputs<T>(sweep_, kernels_.cache_bytes),
               Bands<T>::Reading::in_place_if_possible),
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
      kernels_.multiply(
          {.a = bands_.load(band, {0, bands_.planes()}, source + group * sweep_.source_channels,
                            buffers_.in(scratch, worker)),
           .a_rows = corners,
           .a_depth = bands_.tap_offsets(),
           .b = packed + group * group_size_ + channels.begin * bands_.depth(),
           .panel_width = panels_.size(),
           .columns = channels.size(),
           .c = finish.sums + block,
           .c_rows = bands_.destination_offsets().data(),
           .bias = finish.bias == nullptr ? nullptr : finish.bias + first_channel,
           .clamp = finish.clamp(),
           .a_is_far = bands_.is_in_place(),
           .upcoming = next.over(std::ssize(corners) * channels.size() * bands_.depth())});
      if (finish.clamp()) return;
      finish(block, {std::ssize(corners), channels.size(), sweep_.destination_pixel()});
    });
    return true;
  }

 private:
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
    T* to = panels + channels.begin * bands_.depth() + sources.begin * sweep_.taps() * width;
    const Index kernel = kernel_size();
    stage_weights(kernels_, sweep_, weights, scales, {channels, sources, width, precision_},
                  kernel == 1 ? to : staged);
    if (kernel == 1) return;
    for (Index i = 0; i < sweep_.rows.taps; ++i) {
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
