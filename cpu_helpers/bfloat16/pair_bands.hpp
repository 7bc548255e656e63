#pragma once

#include <vector>

#include "cpu_helpers/bfloat16/unit.hpp"

namespace lamina::cpu {

/// Cuts a channels-last sweep into bands of outputs, and copies the source under a band as pairs.
///
/// The rows of a tile must be evenly spaced, which the windows of an image are not. So the copy
/// gives each output a *window* of its own: the pixels under one row of the kernel, one after the
/// other, and zeros up to a whole step. A *line* has the windows of one source row, for all of the
/// band's images and columns. With the outputs ordered by row, image and column, each row of the
/// kernel then reads one unbroken run of windows, and the kernel's rows share their lines.
class PairBands {
 public:
  /// Pairs lie along the depth of a product: channels for a filter, and for the weights' gradient
  /// the same value of two images. A band's `images` then count pairs of them.
  enum class Pairing { channels, images };
  struct Band {
    Range images;
    Range rows;
    Range columns;

    [[nodiscard]] Index line_outputs() const { return images.size() * columns.size(); }
    [[nodiscard]] Index outputs() const { return rows.size() * line_outputs(); }
  };
  /// The outputs of a band that lie in one row of one image.
  struct Run {
    Index first_output;
    /// In the destination: that of its first pixel, and the distance to the next.
    Index offset;
    Index pixel_step;
    /// The distance to the other image of a pair, or 0 if there is none.
    Index partner;
  };

  /// A band has up to about `outputs` outputs, and a load up to `channels` channels.
  PairBands(const Kernels<float>& kernels, const Sweep& sweep, Pairing pairing, Index channels,
            Index outputs);

  [[nodiscard]] Index count() const { return images_.count() * rows_.count() * columns_.count(); }
  [[nodiscard]] Band operator[](Index index) const;
  /// In whole tiles.
  [[nodiscard]] Index most_outputs() const { return round_up((*this)[0].outputs(), tile_side); }

  // These count pairs.
  [[nodiscard]] Index pixel_size(Index channels) const {
    return pairing_ == Pairing::channels ? ceil_div(channels, 2) : channels;
  }
  [[nodiscard]] Index window_size(Index channels) const {
    return round_up(sweep_.columns.taps * pixel_size(channels), tile_side);
  }
  [[nodiscard]] Index window_stride() const { return window_stride_; }
  [[nodiscard]] Index buffer_size() const;
  /// Where the first output's window lies for one row of the kernel.
  [[nodiscard]] Index start_of(const Band& band, Index row_tap) const {
    return first_lines_[row_tap] * band.line_outputs() * window_stride_;
  }

  /// `source` points to the first of the channels.
  void load(const Band& band, const float* source, Index channels, Pair* buffer) const;

  template <class Body>
  void for_runs(const Band& band, const Body& body) const {
    for (Index y = band.rows.begin, output = 0; y < band.rows.end; ++y) {
      for (Index image = band.images.begin; image < band.images.end; ++image) {
        body(run_of(image, y, band.columns.begin, output));
        output += band.columns.size();
      }
    }
  }

 private:
  /// One row of the source, and of the image that it is paired with, if any.
  struct SourceRow {
    const float* first;
    const float* partner;
    Index channels;
  };

  void plan_lines();
  [[nodiscard]] Index images_in_one() const { return pairing_ == Pairing::images ? 2 : 1; }
  [[nodiscard]] bool has_partner(Index image) const {
    return pairing_ == Pairing::images && 2 * image + 1 < sweep_.batch;
  }
  [[nodiscard]] bool windows_overlap() const {
    return sweep_.columns.spacing == 1 && sweep_.columns.corners.step < sweep_.columns.taps;
  }
  [[nodiscard]] Run run_of(Index image, Index row, Index column, Index first_output) const;
  void copy_windows(const SourceRow& row, Range outputs, Pair* windows, Pair* spare) const;
  void convert(const SourceRow& row, Progression columns, Index count, Pair* to,
               Index to_stride) const;

  const Kernels<float>& kernels_;
  Sweep sweep_;
  Pairing pairing_;
  Index most_channels_;
  Index window_stride_;
  Blocks columns_;
  Blocks rows_;
  Blocks images_;
  std::vector<Index> line_rows_;    ///< each line's source row, from the band's top
  std::vector<Index> first_lines_;  ///< for each row of the kernel
};

}  // namespace lamina::cpu
