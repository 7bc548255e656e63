// The kernels pair channels one to one. With a multiplier, a task first repeats each channel of the
// input rows that it reads or, for the input's gradient, adds the repeats up afterwards.

#include <algorithm>
#include <array>
#include <numeric>

#include "cpu_helpers/convolution/convolution_passes.hpp"

namespace lamina::cpu {
namespace {

/// The rows of outputs of a whole batch, and the source under each.
template <class T>
class DepthwiseRows {
 public:
  DepthwiseRows(const PassRequest<T>& request, Index least_task_pixels, ScratchBytes& scratch_bytes)
      : kernels_(request.kernels),
        sweep_(request.sweep),
        channels_(std::max(sweep_.source_pixel(), sweep_.destination_pixel())),
        row_size_(sweep_.columns.corners.extent * channels_),
        tasks_(sweep_.batch * sweep_.rows.outputs, sweep_.columns.outputs * channels_,
               request.threads, ceil_div(least_task_pixels, sweep_.columns.outputs)) {
    if (sweep_.destination_channels == 1) return;
    const Index rows = std::min(sweep_.rows.span(tasks_.chunk_rows()), sweep_.rows.corners.extent);
    repeated_ = WorkerSlot<T>(scratch_bytes, rows * row_size_ + kernels_.lanes);
  }

  [[nodiscard]] Index channels() const { return channels_; }
  [[nodiscard]] const RowTasks& tasks() const { return tasks_; }

  /// Calls `body(row, its offset in the destination, its offset among the packed weights)`.
  template <class Body>
  void for_rows(const Chunk& chunk, const T* source, Scratch scratch, const Body& body) const {
    const SweepAxis& rows = sweep_.rows;
    const bool fetches = sweep_.destination_channels == 1 && rows.spacing == 1;
    const Index output_row = sweep_.columns.destination.extent * sweep_.destination_pixel();
    const Index new_rows = fetches ? std::min(rows.corners.step, rows.taps) : 0;
    const Index end = chunk.first_row + chunk.rows.count;
    for (Index next = chunk.first_row; next < end;) {
      const Index image = next / rows.outputs;
      const Range outputs{next % rows.outputs, std::min(end - image * rows.outputs, rows.outputs)};
      const Index corner = rows.corners[outputs.begin];
      const Range read{
          std::clamp<Index>(corner, 0, rows.corners.extent),
          std::clamp<Index>(corner + rows.span(outputs.size()), 0, rows.corners.extent)};
      const T* top = load(source, image, read, repeated_.in(scratch, chunk.worker));
      for (Index y = outputs.begin; y < outputs.end; ++y) {
        const Range taps = rows.taps_inside(y);
        const Index first = rows.corners[y] + taps.begin * rows.spacing - read.begin;
        body(
            DepthwiseRow<T>{sweep_.columns, channels_,
                            taps.size() > 0 ? top + first * row_size_ : top, taps.size(),
                            rows.spacing * row_size_, new_rows, rows.destination.step * output_row},
            (image * rows.destination.extent + rows.destination[y]) * output_row,
            taps.begin * sweep_.columns.taps * channels_);
      }
      next += outputs.size();
    }
  }

 private:
  const T* load(const T* source, Index image, Range rows, T* buffer) const {
    const Index row_size = sweep_.columns.corners.extent * sweep_.source_pixel();
    const T* top = source + (image * sweep_.rows.corners.extent + rows.begin) * row_size;
    if (sweep_.destination_channels == 1) return top;
    kernels_.repeat(top, rows.size() * row_size, sweep_.destination_channels, buffer);
    return buffer;
  }

  const Kernels<T>& kernels_;
  Sweep sweep_;
  Index channels_;
  Index row_size_;
  RowTasks tasks_;
  WorkerSlot<T> repeated_;
};

template <class T>
class DepthwiseFilter final : public Filter<T> {
 public:
  explicit DepthwiseFilter(const PassRequest<T>& request)
      : kernels_(request.kernels),
        sweep_(request.sweep),
        rows_(request, 1, this->scratch_bytes_),
        unfolded_(this->scratch_bytes_, sweep_.source_channels > 1 ? rows_.tasks().columns() : 0) {}

  [[nodiscard]] Index packed_size() const override { return sweep_.taps() * rows_.channels(); }

  void pack(const T* weights, const T* scales, T* packed, Scratch /*scratch*/) const override {
    const Index channels = rows_.channels();
    const Index stride = sweep_.rows.kernel.extent * sweep_.columns.kernel.extent;
    for (Index tap = 0; tap < sweep_.taps(); ++tap, packed += channels) {
      const T* first =
          weights + sweep_.weight_of_tap(tap / sweep_.columns.taps, tap % sweep_.columns.taps);
      for (Index c = 0; c < channels; ++c) packed[c] = first[c * stride];
      if (scales != nullptr) kernels_.scale_columns(packed, nullptr, {1, channels}, scales, packed);
    }
  }

  bool run(const T* source, const T* packed, const Finish<T>& finish,
           Scratch scratch) const override {
    const std::optional<Clamp<T>> clamp = finish.clamp();
    rows_.tasks().run([&](const Chunk& chunk) {
      rows_.for_rows(chunk, source, scratch, [&](DepthwiseRow<T> row, Index to, Index weights) {
        if (sweep_.source_channels == 1) {
          kernels_.depthwise(row, packed + weights, finish.bias, clamp.value_or(Clamp<T>{}),
                             finish.sums + to);
          if (!clamp) finish(to, {row.columns.outputs, row.channels});
          return;
        }
        T* unfolded = unfolded_.in(scratch, chunk.worker);
        row.columns.destination = {};
        kernels_.depthwise(row, packed + weights, nullptr, {}, unfolded);
        fold(unfolded, finish.sums + to);
      });
    });
    return true;
  }

 private:
  void fold(const T* from, T* row) const {
    const Index repeats = sweep_.source_channels;
    for (Index x = 0; x < sweep_.columns.outputs; ++x) {
      T* pixel = row + sweep_.columns.destination[x] * sweep_.groups;
      for (Index c = 0; c < sweep_.groups; ++c, from += repeats) {
        pixel[c] = std::reduce(from, from + repeats);
      }
    }
  }

  const Kernels<T>& kernels_;
  Sweep sweep_;
  DepthwiseRows<T> rows_;
  WorkerSlot<T> unfolded_;
};

template <class T>
class DepthwiseGradient final : public FilterGradient<T> {
 public:
  explicit DepthwiseGradient(const PassRequest<T>& request)
      : kernels_(request.kernels),
        sweep_(request.sweep),
        rows_(request, least_task_pixels, this->scratch_bytes_),
        size_(sweep_.taps() * rows_.channels()),
        chunk_sums_(this->scratch_bytes_, size_),
        task_sums_(this->scratch_bytes_, size_, rows_.tasks().count()) {}

  void run(const T* input, const T* upstream, T* gradient, Scratch scratch) const override {
    rows_.tasks().run([&](const Chunk& chunk) {
      T* sums = chunk_sums_.in(scratch, chunk.worker);
      std::fill_n(sums, size_, T{0});
      rows_.for_rows(chunk, input, scratch,
                     [&](const DepthwiseRow<T>& row, Index at, Index weights) {
                       kernels_.depthwise_weights(row, upstream + at, sums + weights);
                     });
      T* total = task_sums_.in(scratch, chunk.task);
      if (chunk.starts_task) {
        std::copy_n(sums, size_, total);
      } else {
        kernels_.add(total, sums, size_, total);
      }
    });
    const Blocks slices(rows_.channels(), slice_channels);
    run_tasks(rows_.tasks().threads(), slices.count(),
              [&](Index slice, int /*worker*/) { add_tasks(slices[slice], gradient, scratch); });
  }

 private:
  /// Pays for adding up a task's sums, of which there is one for each weight.
  static constexpr Index least_task_pixels = 96;
  static constexpr Index slice_channels = 128;

  void add_tasks(Range channels, T* gradient, Scratch scratch) const {
    const T* first = task_sums_.in(scratch) + channels.begin;
    const Rows tasks{rows_.tasks().count(), channels.size(),
                     task_sums_.in(scratch, 1) - task_sums_.in(scratch)};
    std::array<double, slice_channels> sums{};
    for (Index tap = 0; tap < sweep_.taps(); ++tap) {
      kernels_.column_sums(first + tap * rows_.channels(), tasks, sums.data());
      for (Index c = channels.begin; c < channels.end; ++c) {
        gradient[c * sweep_.taps() + tap] = static_cast<T>(sums[c - channels.begin]);
      }
    }
  }

  const Kernels<T>& kernels_;
  Sweep sweep_;
  DepthwiseRows<T> rows_;
  Index size_;
  WorkerSlot<T> chunk_sums_;
  Slot<T> task_sums_;
};

}  // namespace

template <class T>
std::unique_ptr<Filter<T>> make_depthwise_filter(const PassRequest<T>& request) {
  return std::make_unique<DepthwiseFilter<T>>(request);
}

template <class T>
std::unique_ptr<FilterGradient<T>> make_depthwise_gradient(const PassRequest<T>& request) {
  return std::make_unique<DepthwiseGradient<T>>(request);
}

template std::unique_ptr<Filter<float>> make_depthwise_filter(const PassRequest<float>&);
template std::unique_ptr<Filter<double>> make_depthwise_filter(const PassRequest<double>&);
template std::unique_ptr<FilterGradient<float>> make_depthwise_gradient(const PassRequest<float>&);
template std::unique_ptr<FilterGradient<double>> make_depthwise_gradient(
    const PassRequest<double>&);

}  // namespace lamina::cpu
