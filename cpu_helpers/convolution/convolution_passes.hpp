#pragma once

// The two kinds of pass that make up a convolution. Each algorithm implements both.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "cpu_helpers/layers/fusion.hpp"
#include "cpu_helpers/sweep.hpp"

namespace lamina::cpu {

/// Runs a sweep: the forward pass, or one phase of the input's gradient.
template <class T>
class Filter {
 public:
  Filter() = default;
  Filter(const Filter&) = delete;
  Filter& operator=(const Filter&) = delete;
  virtual ~Filter() = default;

  /// The number of values in the packed weights. If it is 0, `run` takes the weights as they are.
  /// If the request `packs_once`, the packing does not depend on the batch size.
  [[nodiscard]] virtual Index packed_size() const = 0;
  [[nodiscard]] const ScratchBytes& scratch_bytes() const { return scratch_bytes_; }

  /// `scales` has a factor for each destination channel, or is null.
  virtual void pack(const T* weights, const T* scales, T* packed, Scratch scratch) const = 0;
  /// A `finish` that does anything needs a destination with no gaps. Returns false if it met NaN or
  /// infinity and may have spread them further than the direct method does.
  virtual bool run(const T* source, const T* packed, const Finish<T>& finish,
                   Scratch scratch) const = 0;

 protected:
  ScratchBytes scratch_bytes_;
};

/// A filter that packs its weights into scratch memory on each call.
template <class T>
class PackingFilter {
 public:
  /// Raises `scratch_bytes` to what it needs.
  PackingFilter(std::unique_ptr<Filter<T>> filter, ScratchBytes& scratch_bytes)
      : filter_(std::move(filter)) {
    ScratchBytes bytes = filter_->scratch_bytes();
    packed_ = Slot<T>(bytes, filter_->packed_size());
    scratch_bytes.cover(bytes);
  }

  bool run(const T* source, const T* weights, const T* scales, const Finish<T>& finish,
           Scratch scratch) const {
    if (filter_->packed_size() == 0) return filter_->run(source, weights, finish, scratch);
    filter_->pack(weights, scales, packed_.in(scratch), scratch);
    return filter_->run(source, packed_.in(scratch), finish, scratch);
  }

 private:
  std::unique_ptr<Filter<T>> filter_;
  Slot<T> packed_;
};

/// The gradient of the weights of a forward sweep.
template <class T>
class FilterGradient {
 public:
  FilterGradient() = default;
  FilterGradient(const FilterGradient&) = delete;
  FilterGradient& operator=(const FilterGradient&) = delete;
  virtual ~FilterGradient() = default;

  [[nodiscard]] const ScratchBytes& scratch_bytes() const { return scratch_bytes_; }
  virtual void run(const T* input, const T* upstream, T* gradient, Scratch scratch) const = 0;

 protected:
  ScratchBytes scratch_bytes_;
};

/// What any pass is made from.
template <class T>
struct PassRequest {
  const Kernels<T>& kernels;
  Sweep sweep;
  int threads;
  /// Whether one packing of the weights serves many runs.
  bool packs_once = false;
  /// What a direct or Winograd filter rounds the weights to as it packs them, in the cache.
  Precision precision = Precision::full;
};

/// Some channels on each side of one group.
struct WeightBlock {
  Range destinations;
  Range sources;
  Index width;  ///< at least the number of destinations
  Precision precision = Precision::full;
};

/// Copies a block's whole kernels to [source][kernel position][width], so that destinations lie
/// across the lanes, with zeros after them. `scales` has a factor for each, or is null. They apply
/// after the rounding.
template <class T>
void stage_weights(const Kernels<T>& kernels, const Sweep& sweep, const T* weights, const T* scales,
                   const WeightBlock& block, T* to) {
  const Index taps = sweep.rows.kernel.extent * sweep.columns.kernel.extent;
  const Index count = block.destinations.size();
  const Index lines = block.sources.size() * taps;
  const T* corner = weights + block.destinations.begin * sweep.destination_weight_stride +
                    block.sources.begin * sweep.source_weight_stride;
  if (count < block.width) std::fill_n(to, lines * block.width, T{0});
  if (sweep.source_weight_stride == taps) {
    kernels.transpose(corner, {count, lines, sweep.destination_weight_stride}, to, block.width);
  } else if (taps == 1) {
    kernels.pack(corner, {lines, count, sweep.source_weight_stride}, block.width, to);
  } else {
    for (Index c = 0; c < block.sources.size(); ++c) {
      for (Index i = 0; i < count * taps; i += line_values<T>) {
        __builtin_prefetch(corner + (c + 2) * sweep.source_weight_stride + i, 0, 2);
      }
      kernels.transpose(corner + c * sweep.source_weight_stride, {count, taps},
                        to + c * taps * block.width, block.width);
    }
  }
  if (block.precision != Precision::full) {
    kernels.round_to_half(block.precision, to, lines * block.width, to);
  }
  for (Index line = 0; scales != nullptr && line < lines; ++line) {
    for (Index k = 0; k < count; ++k)
      to[line * block.width + k] *= scales[block.destinations.begin + k];
  }
}

/// Any sweep, as products over padded bands of the source.
template <class T>
std::unique_ptr<Filter<T>> make_direct_filter(const PassRequest<T>& request);
template <class T>
std::unique_ptr<FilterGradient<T>> make_direct_gradient(const PassRequest<T>& request);

/// For groups that have one channel on at least one side.
template <class T>
std::unique_ptr<Filter<T>> make_depthwise_filter(const PassRequest<T>& request);
template <class T>
std::unique_ptr<FilterGradient<T>> make_depthwise_gradient(const PassRequest<T>& request);

}  // namespace lamina::cpu
