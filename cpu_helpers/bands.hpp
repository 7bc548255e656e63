#pragma once

#include <span>
#include <vector>

#include "core/layout.hpp"
#include "cpu_helpers/kernels.hpp"

namespace lamina::cpu {

/// Evenly spaced positions along an axis that has `extent` of them.
struct Progression {
  Index first = 0;
  Index step = 1;
  Index extent = 0;

  [[nodiscard]] Index operator[](Index i) const { return first + i * step; }
};

/// One axis of a sliding window. Tap t of output o reads the source at corners[o] + t * spacing,
/// which counts as zero outside the source. It is weighted by the kernel at kernel[t], and the sum
/// goes to destination[o].
struct SweepAxis {
  Index outputs = 0;
  Index taps = 0;
  Index spacing = 1;
  Progression corners{};
  Progression kernel{};
  Progression destination{};

  /// The stretch of source that `count` outputs read.
  [[nodiscard]] Index span(Index count) const {
    return taps == 0 ? 0 : (count - 1) * corners.step + (taps - 1) * spacing + 1;
  }
};

/// A window over a batch of images: a convolution's forward pass, or a part of its input gradient.
struct Sweep {
  SweepAxis rows;
  SweepAxis columns;
  Index batch = 0;
  Index source_channels = 0;
  Layout source_layout = Layout::nhwc;
  Index destination_channels = 0;
  /// The distances between the weights of neighbouring channels, on each side.
  Index source_weight_stride = 0;
  Index destination_weight_stride = 0;
};

/// Cuts a sweep into bands of a few hundred outputs: some rows of one image, or some whole images.
///
/// A task copies the source under its band to a small buffer, as [plane][image][row][column]
/// [channel], where a plane has one cache line of channels. The copy holds the padding, so that no
/// kernel tests for borders, and neighbouring taps share cache lines whatever the channel count.
/// Unlike im2col it holds each value once.
template <class T>
class Bands {
 public:
  explicit Bands(const Sweep& sweep);

  [[nodiscard]] Index count() const { return images_.count() * rows_.count(); }
  [[nodiscard]] Index planes() const { return planes_.count(); }
  [[nodiscard]] Index depth() const { return std::ssize(tap_offsets_); }
  /// The part of the depth that some planes make up.
  [[nodiscard]] Range depth_of(Range planes) const;

  /// The values in a buffer for `planes` planes.
  [[nodiscard]] Index buffer_size(Index planes) const { return planes * plane_size_; }
  void load(Index band, Range planes, const T* source, T* buffer) const;

  /// In the buffer: the corner of each output's window, and each depth's place within a window.
  [[nodiscard]] std::span<const Index> corner_offsets(Index band) const;
  [[nodiscard]] std::span<const Index> tap_offsets() const { return tap_offsets_; }
  /// Each depth's place among one destination channel's weights.
  [[nodiscard]] std::span<const Index> weight_offsets() const { return weight_offsets_; }
  /// Output i of a band goes to destination_start(band) + destination_offsets()[i].
  [[nodiscard]] Index destination_start(Index band) const;
  [[nodiscard]] std::span<const Index> destination_offsets() const { return destination_offsets_; }

 private:
  [[nodiscard]] Range images_of(Index band) const { return images_[band / rows_.count()]; }
  [[nodiscard]] Range rows_of(Index band) const { return rows_[band % rows_.count()]; }
  void list_outputs();
  void list_taps();
  void load_row(Index image, Index row, Index plane, const T* source, T* line) const;

  Sweep sweep_;
  Blocks planes_;
  Blocks rows_;
  Blocks images_;
  Index row_size_;
  Index image_size_;
  Index plane_size_;
  std::vector<Index> corner_offsets_;
  std::vector<Index> destination_offsets_;
  std::vector<Index> tap_offsets_;
  std::vector<Index> weight_offsets_;
};

}  // namespace lamina::cpu
