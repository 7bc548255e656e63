#include "cpu_helpers/weight_gradient.hpp"

#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {
namespace {

// A tile this large pays for copying both operands, and still fits the second-level cache.
constexpr Index tile_depth = 400;
constexpr Index tile_row_bytes = 768;

}  // namespace

template <class T>
WeightGradient<T>::WeightGradient(const Kernels<T>& kernels, const Sweep& sweep, int threads,
                                  std::size_t& scratch_bytes)
    : kernels_(kernels),
      bands_(sweep),
      threads_(threads),
      panel_width_(kernels.panel_width(sweep.destination_channels)),
      planes_(Blocks::up_to(bands_.planes(), tile_depth / bands_.depth_of({0, 1}).size())),
      channels_(
          Blocks::up_to(sweep.destination_channels, tile_row_bytes / sizeof(T), panel_width_)),
      runs_(Blocks::split(bands_.count(), ceil_div(enough_tasks, tile_count()))),
      tile_rows_(strided_offsets(tile(0).depth.size(), channels_.size())),
      partial_tiles_(scratch_bytes, std::ssize(tile_rows_) * channels_.size(),
                     tile_count() * runs_.count()),
      buffers_(scratch_bytes, bands_.buffer_size(planes_.size()), threads),
      packed_upstream_(scratch_bytes, std::ssize(bands_.corner_offsets(0)) * channels_.size(),
                       threads) {
  const Index buffer_size = bands_.buffer_size(planes_.size());
  for (const Index offset : bands_.tap_offsets()) tap_offsets_.push_back(offset % buffer_size);
}

template <class T>
typename WeightGradient<T>::Tile WeightGradient<T>::tile(Index index) const {
  const Range planes = planes_[index % planes_.count()];
  return {planes, bands_.depth_of(planes), channels_[index / planes_.count()]};
}

template <class T>
void WeightGradient<T>::run(const T* input, const T* upstream, T* gradient, void* scratch) const {
  run_tasks(threads_, tile_count() * runs_.count(),
            [&](Index task, int worker) { sum_run(task, input, upstream, scratch, worker); });
  run_tasks(threads_, tile_count(),
            [&](Index index, int /*worker*/) { gather(index, gradient, scratch); });
}

template <class T>
void WeightGradient<T>::sum_run(Index task, const T* input, const T* upstream, void* scratch,
                                int worker) const {
  const Tile part = tile(task / runs_.count());
  const Range run = runs_[task % runs_.count()];
  T* buffer = buffers_.in(scratch, worker);
  T* panels = packed_upstream_.in(scratch, worker);
  for (Index band = run.begin; band < run.end; ++band) {
    const std::span<const Index> corners = bands_.corner_offsets(band);
    bands_.load(band, part.planes, input, buffer);
    kernels_.pack(upstream + bands_.destination_start(band) + part.channels.begin,
                  {std::ssize(corners), part.channels.size(), channels_.total()}, panel_width_,
                  panels);
    kernels_.multiply(
        {.a = buffer,
         .a_rows = std::span(tap_offsets_).subspan(part.depth.begin, part.depth.size()),
         .a_depth = corners,
         .b = panels,
         .panel_width = panel_width_,
         .columns = part.channels.size(),
         .c = partial_tiles_.in(scratch, task),
         .c_rows = tile_rows_.data(),
         .accumulate = band != run.begin});
  }
}

template <class T>
void WeightGradient<T>::gather(Index index, T* gradient, void* scratch) const {
  const Tile part = tile(index);
  const Index stride = channels_.size();
  T* sums = partial_tiles_.in(scratch, index * runs_.count());
  for (Index run = 1; run < runs_.count(); ++run) {
    const T* other = partial_tiles_.in(scratch, index * runs_.count() + run);
    for (Index k = 0; k < part.depth.size(); ++k) {
      kernels_.add(other + k * stride, part.channels.size(), sums + k * stride);
    }
  }
  const auto offsets = bands_.weight_offsets().subspan(part.depth.begin, part.depth.size());
  for (Index c = 0; c < part.channels.size(); ++c) {
    T* filter = gradient + (part.channels.begin + c) * bands_.depth();
    for (Index k = 0; k < part.depth.size(); ++k) filter[offsets[k]] = sums[k * stride + c];
  }
}

template class WeightGradient<float>;
template class WeightGradient<double>;

}  // namespace lamina::cpu
