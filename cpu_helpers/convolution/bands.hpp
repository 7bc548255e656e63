#pragma once

#include <span>

#include "cpu_helpers/convolution/offset_table.hpp"
#include "cpu_helpers/kernels.hpp"

namespace lamina::cpu {

/// Cuts a sweep into bands: some whole images, some rows of one, or a part of its only row.
///
/// A task copies the source under its band to a small buffer, as [plane][image][row][column]
/// [channel], where a plane has one cache line of channels. The copy holds the padding, so that no
/// kernel tests for borders, and neighbouring taps share cache lines whatever the channel count.
/// Unlike im2col it holds each value once.
template <class T>
class Bands {
 public:
  /// A 1x1 kernel with no padding needs no copy, if each pixel's channels are read together.
  enum class Reading { copy, in_place_if_possible };
  struct Band {
    Range images;
    Range rows;
    Range columns;
  };

  /// A band has up to about `outputs` outputs.
  Bands(const Sweep& sweep, Index outputs, Reading reading);

  [[nodiscard]] Index count() const { return images_.count() * rows_.count() * columns_.count(); }
  [[nodiscard]] Band operator[](Index index) const;
  [[nodiscard]] bool is_in_place() const { return is_in_place_; }
  [[nodiscard]] Index most_outputs() const {
    return images_.size() * rows_.size() * columns_.size();
  }
  [[nodiscard]] Index planes() const { return planes_.count(); }
  [[nodiscard]] Index depth() const { return sweep_.source_channels * sweep_.taps(); }
  [[nodiscard]] Range channels_of(Index plane) const { return planes_[plane]; }
  /// The part of the depth that some planes make up.
  [[nodiscard]] Range depth_of(Range planes) const;

  /// The values in a buffer for `planes` planes.
  [[nodiscard]] Index buffer_size(Index planes) const {
    return is_in_place_ ? 0 : planes * plane_size_;
  }
  /// Copies the source under a band. `source` points to the first channel of a group. Returns the
  /// address that the offsets below count from.
  const T* load(const Band& band, Range planes, const T* source, T* buffer) const;
  /// Adds what that will read.
  void add_source(const Band& band, Range planes, const T* source, Upcoming& upcoming) const;

  /// In the buffer: the corner of each output's window, and each depth's place within a window.
  [[nodiscard]] std::span<const Index> corner_offsets(const Band& band) const;
  [[nodiscard]] std::span<const Index> tap_offsets() const;
  /// Each depth's place among one destination channel's weights.
  [[nodiscard]] std::span<const Index> weight_offsets() const;
  /// Output i of a band goes to destination_start(band) + destination_offsets()[i].
  [[nodiscard]] Index destination_start(const Band& band) const;
  [[nodiscard]] std::span<const Index> destination_offsets() const;

 private:
  /// Each fills its table on first use, with `offset(image, row, column)` for each output of a
  /// band, or `offset(plane, channel, row, column)` for each depth.
  template <class Offset>
  std::span<const Index> by_output(const OffsetTable& table, const Offset& offset) const;
  template <class Offset>
  std::span<const Index> by_depth(const OffsetTable& table, const Offset& offset) const;
  void load_row(Index image, Index row, Range columns, Range planes, const T* source,
                T* lines) const;
  void copy_pixels(const T* from, Index count, Range planes, T* to) const;

  Sweep sweep_;
  bool is_in_place_;
  Blocks planes_;
  Blocks columns_;
  Blocks rows_;
  Blocks images_;
  Index pixel_size_;
  Index row_size_;
  Index image_size_;
  Index plane_size_;
  OffsetTable corner_offsets_;
  OffsetTable destination_offsets_;
  OffsetTable tap_offsets_;
  OffsetTable weight_offsets_;
};

}  // namespace lamina::cpu
