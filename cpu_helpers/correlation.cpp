#include "cpu_helpers/correlation.hpp"

#include <algorithm>

#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {

template <class T>
Correlation<T>::Correlation(const Kernels<T>& kernels, const Sweep& sweep, Activation activation,
                            int threads, std::size_t& scratch_bytes)
    : kernels_(kernels),
      bands_(sweep),
      activation_(activation),
      threads_(threads),
      weight_stride_(sweep.destination_weight_stride),
      panels_(sweep.destination_channels, kernels.panel_width(sweep.destination_channels)),
      // Softmax needs all of a pixel's channels in one task.
      groups_(Blocks::split(
          sweep.destination_channels,
          activation == Activation::softmax ? 1 : ceil_div(enough_tasks, bands_.count()),
          panels_.size())),
      packed_weights_(scratch_bytes, panels_.count() * panels_.size() * bands_.depth()),
      buffers_(scratch_bytes, bands_.buffer_size(bands_.planes()), threads) {}

template <class T>
void Correlation<T>::pack_weights(const T* weights, T* panels) const {
  const std::span<const Index> offsets = bands_.weight_offsets();
  const Index width = panels_.size();
  const Blocks depths = Blocks::up_to(bands_.depth(), 512);
  run_tasks(threads_, panels_.count() * depths.count(), [&](Index task, int /*worker*/) {
    const Range channels = panels_[task / depths.count()];
    const Range depth = depths[task % depths.count()];
    const Index stride = weight_stride_;
    for (Index k = depth.begin; k < depth.end; ++k) {
      const T* from = weights + channels.begin * stride + offsets[k];
      T* line = panels + channels.begin * bands_.depth() + k * width;
      for (Index c = 0; c < channels.size(); ++c) line[c] = from[c * stride];
      std::fill(line + channels.size(), line + width, T{0});
    }
  });
}

template <class T>
void Correlation<T>::run(const T* source, const T* weights, const T* bias, T* destination,
                         void* scratch) const {
  T* panels = packed_weights_.in(scratch);
  pack_weights(weights, panels);
  run_tasks(threads_, bands_.count() * groups_.count(), [&](Index task, int worker) {
    const Index band = task / groups_.count();
    const Range channels = groups_[task % groups_.count()];
    T* buffer = buffers_.in(scratch, worker);
    T* block = destination + bands_.destination_start(band) + channels.begin;
    const std::span<const Index> corners = bands_.corner_offsets(band);
    bands_.load(band, {0, bands_.planes()}, source, buffer);
    kernels_.multiply({.a = buffer,
                       .a_rows = corners,
                       .a_depth = bands_.tap_offsets(),
                       .b = panels + channels.begin * bands_.depth(),
                       .panel_width = panels_.size(),
                       .columns = channels.size(),
                       .c = block,
                       .c_rows = bands_.destination_offsets().data(),
                       .bias = bias == nullptr ? nullptr : bias + channels.begin});
    kernels_.activate(activation_, block, {std::ssize(corners), channels.size(), groups_.total()},
                      block);
  });
}

template class Correlation<float>;
template class Correlation<double>;

}  // namespace lamina::cpu
