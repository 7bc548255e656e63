#pragma once

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/layout.hpp"

namespace lamina::cpu {

/// Evenly spaced positions along an axis that has `extent` of them.
struct Progression {
  Index first = 0;
  Index step = 1;
  Index extent = 0;

  [[nodiscard]] Index operator[](Index i) const { return first + i * step; }
  /// Those of the first `count` that lie on the axis.
  [[nodiscard]] Range inside(Index count) const {
    const auto first_at = [&](Index position) {
      const Index distance = std::max<Index>(position - first, 0);
      return std::min(step == 1 ? distance : ceil_div(distance, step), count);
    };
    return {first_at(0), first_at(extent)};
  }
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
  /// Whether there is one tap, and it always falls on the source.
  [[nodiscard]] bool is_unpadded_point() const {
    return taps == 1 && corners.first >= 0 && corners[outputs - 1] < corners.extent;
  }
  [[nodiscard]] bool is_one_to_one() const {
    return is_unpadded_point() && outputs == corners.extent && outputs == destination.extent;
  }
  /// The taps of one output that fall on the source.
  [[nodiscard]] Range taps_inside(Index output) const {
    return Progression{corners[output], spacing, corners.extent}.inside(taps);
  }
  /// The outputs for which one tap falls on the source.
  [[nodiscard]] Range outputs_inside(Index tap) const {
    return Progression{corners.first + tap * spacing, corners.step, corners.extent}.inside(outputs);
  }
};

/// A window over a batch of images: a convolution's forward pass, or a part of its input gradient.
struct Sweep {
  SweepAxis rows;
  SweepAxis columns;
  Index batch = 0;
  /// Each group has its own run of channels on both sides, and the counts below are for one.
  Index groups = 1;
  Index source_channels = 0;
  Layout source_layout = Layout::nhwc;
  Index destination_channels = 0;
  /// The distances between the weights of neighbouring channels, on each side.
  Index source_weight_stride = 0;
  Index destination_weight_stride = 0;

  /// The values in one pixel.
  [[nodiscard]] Index source_pixel() const { return groups * source_channels; }
  [[nodiscard]] Index destination_pixel() const { return groups * destination_channels; }
  [[nodiscard]] Index group_weights() const {
    return source_channels * destination_channels * rows.kernel.extent * columns.kernel.extent;
  }
  [[nodiscard]] Index taps() const { return rows.taps * columns.taps; }
  /// Whether it is a plain product of [pixels, channels] matrices.
  [[nodiscard]] bool is_pointwise() const {
    return source_layout == Layout::nhwc && rows.is_one_to_one() && columns.is_one_to_one();
  }
  /// A pointwise sweep treats all pixels alike, so its batch may be `images` long rows.
  [[nodiscard]] Sweep in_long_rows(Index images) const {
    Sweep flat = *this;
    flat.batch = images;
    flat.rows.outputs = 1;
    flat.columns.outputs = batch * rows.outputs * columns.outputs / images;
    for (SweepAxis* axis : {&flat.rows, &flat.columns}) {
      axis->corners = axis->destination = {0, 1, axis->outputs};
    }
    return flat;
  }
  /// Where the weight of a tap lies among those of one pair of channels.
  [[nodiscard]] Index weight_of_tap(Index row, Index column) const {
    return rows.kernel[row] * columns.kernel.extent + columns.kernel[column];
  }
};

}  // namespace lamina::cpu
