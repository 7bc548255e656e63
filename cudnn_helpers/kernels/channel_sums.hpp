#pragma once

// Two sums over each channel of a batch. A first kernel sums parts of the batch, enough of them to
// fill a GPU, and a second kernel adds up the parts.
//
// The batch may be cut into equal segments, such as its examples, which have sums of their own. An
// entry is one channel of one segment, and entries are numbered as [segments, channels].

#include <cmath>

#include "cudnn_helpers/kernels/elementwise.hpp"
#include "cudnn_helpers/kernels/lengths.hpp"

namespace lamina::cudnn {

template <class Sum, int Width>
struct SumPairs {
  Pack<Sum, Width> first;
  Pack<Sum, Width> second;

  LAMINA_HOST_DEVICE SumPairs operator+(SumPairs other) const {
    for (int j = 0; j < Width; ++j) {
      other.first[j] += first[j];
      other.second[j] += second[j];
    }
    return other;
  }
};

using SumPair = SumPairs<double, 1>;

/// What a norm's forward pass finds for one set of values, and leaves for backward.
struct Moments {
  double mean;
  double inverse_deviation;

  /// From the sums of d and d * d over `count` values, where d is a value less the `origin`.
  [[nodiscard]] LAMINA_HOST_DEVICE static Moments of(double origin, const SumPair& sums,
                                                     double count, double eps) {
    return {origin + sums.first[0] / count, 1 / std::sqrt(variance_of(sums, count) + eps)};
  }
  [[nodiscard]] LAMINA_HOST_DEVICE static double variance_of(const SumPair& sums, double count) {
    const double offset = sums.first[0] / count;
    const double variance = sums.second[0] / count - offset * offset;
    return variance < 0 ? 0 : variance;
  }

  [[nodiscard]] LAMINA_HOST_DEVICE double normalised(double value) const {
    return (value - mean) * inverse_deviation;
  }
};

/// The sums of each part of each entry, as [entries, count].
struct PartSums {
  GpuPointer<SumPair> sums;
  Position count;

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair& at(Position entry, Position part) const {
    return sums[entry * count + part];
  }

  /// A lane's share of an entry's total.
  [[nodiscard]] LAMINA_HOST_DEVICE SumPair share(Position entry, Position lane) const {
    SumPair total{};
    for (Position part = lane; part < count; part += warp_lanes) total = total + at(entry, part);
    return total;
  }
};

/// What the first kernels share. A warp takes one part of one segment of a column, which is a
/// channel of planar values and otherwise a pack of channels.
struct ColumnWalk {
  Grid grid;
  PartSums parts;
  Position segments = 1;

  [[nodiscard]] LAMINA_HOST_DEVICE Position columns() const {
    return grid.is_planar() ? grid.channels : grid.channels / grid.width;
  }
  /// The packs in a segment of a column.
  [[nodiscard]] LAMINA_HOST_DEVICE Position rows() const {
    return grid.packs() / columns() / segments;
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position warps() const {
    return columns() * parts.count * segments;
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position part_of(Position warp) const {
    return warp / columns() % parts.count;
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position segment_of(Position warp) const {
    return warp / columns() / parts.count;
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position segment_pixels() const {
    return grid.pixels() / segments;
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position channel_of(Position warp) const {
    return warp % columns() * (grid.is_planar() ? 1 : grid.width);
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position entry_of(Position warp) const {
    return segment_of(warp) * grid.channels + channel_of(warp);
  }

  /// Calls `visit` with the first position of each of a lane's packs.
  template <class Visit>
  LAMINA_HOST_DEVICE void for_each_pack(Position warp, Position lane, const Visit& visit) const {
    const Position channel = channel_of(warp);
    const Position pixels_per_pack = grid.is_planar() ? grid.width : 1;
    const Position step = parts.count * warp_lanes * pixels_per_pack;
    const Position start = segment_of(warp) * segment_pixels();
    const Position end = start + segment_pixels();
    for (Position pixel = start + (part_of(warp) * warp_lanes + lane) * pixels_per_pack;
         pixel < end; pixel += step) {
      visit(grid.at(pixel, channel));
    }
  }

  /// Calls `take(entry, sums)` for each entry of a warp's total.
  template <class Sum, int Width, class Take>
  LAMINA_HOST_DEVICE void for_each_entry(Position warp, const SumPairs<Sum, Width>& total,
                                         const Take& take) const {
    SumPair whole{};
    for (int j = 0; j < Width; ++j) {
      const SumPair one{{{total.first[j]}}, {{total.second[j]}}};
      whole = whole + one;
      if (!grid.is_planar()) take(entry_of(warp) + j, one);
    }
    if (grid.is_planar()) take(entry_of(warp), whole);
  }

  LAMINA_HOST_DEVICE void keep(Position warp, Position entry, const SumPair& sums) const {
    parts.at(entry, part_of(warp)) = sums;
  }

  template <class Total>
  LAMINA_HOST_DEVICE void keep_all(Position warp, const Total& total) const {
    for_each_entry(warp, total,
                   [&](Position entry, const SumPair& sums) { keep(warp, entry, sums); });
  }
};

/// The sums of d and d * d, where d is a real value less the first of its entry. A sum of the
/// values' own squares would cancel if their mean were far from zero.
template <class T>
struct SumDeviations : ColumnWalk {
  Source x;
  GpuLengths lengths;

  template <class P>
  [[nodiscard]] LAMINA_HOST_DEVICE auto partial(Position warp, Position lane) const {
    using Sum = typename P::Sum;
    auto origins = P::load(grid, x, grid.at(segment_of(warp) * segment_pixels(), channel_of(warp)));
    for (int j = 0; j < P::width; ++j) origins[j] = grid.is_planar() ? origins[0] : origins[j];
    SumPairs<Sum, P::width> sums{};
    for_each_pack(warp, lane, [&](Position first) {
      const auto values = P::load(grid, x, first);
      for (int j = 0; j < P::width; ++j) {
        if (!lengths.are_full() && !lengths.is_real(grid.pixel_in_pack(first, j))) continue;
        const Sum deviation = static_cast<Sum>(values[j]) - origins[j];
        sums.first[j] += deviation;
        sums.second[j] += deviation * deviation;
      }
    });
    return sums;
  }

  template <class Total>
  LAMINA_HOST_DEVICE void finish(Position warp, const Total& total) const {
    keep_all(warp, total);
  }
};

/// Runs an activation backward, and sums the gradient g that it gives, and g * (x - centre).
template <class T>
struct SumGradients : ColumnWalk {
  ActivateBackward<T> activation;
  /// Both are null if only the first sum is wanted. A null centre counts as 0.
  Source x{};
  GpuPointer<const T> centre{};
  /// If there is just one part, this may take the first sums, which spares the second kernel.
  GpuPointer<T> totals{};
  /// Unless it is null, g is read back from here, as half storage has rounded it. Where a later
  /// pass takes a mean of few values off that g, they cancel only if both are the same.
  Source stored{};

  template <class P>
  [[nodiscard]] LAMINA_HOST_DEVICE auto partial(Position warp, Position lane) const {
    using Sum = typename P::Sum;
    const auto centres = P::of_channels(grid, centre, entry_of(warp));
    SumPairs<Sum, P::width> sums{};
    for_each_pack(warp, lane, [&](Position first) {
      const auto values = P::load(grid, x, first);
      auto gradient = activation.template gradient_at<P>(first);
      if (!stored.is_null()) gradient = P::load(grid, stored, first);
      for (int j = 0; j < P::width; ++j) {
        sums.first[j] += gradient[j];
        sums.second[j] += gradient[j] * (static_cast<Sum>(values[j]) - centres[j]);
      }
    });
    return sums;
  }

  template <class Total>
  LAMINA_HOST_DEVICE void finish(Position warp, const Total& total) const {
    for_each_entry(warp, total, [&](Position entry, const SumPair& sums) {
      if (totals.is_null()) return keep(warp, entry, sums);
      totals[entry] = static_cast<T>(sums.first[0]);
    });
  }
};

/// Adds up the parts of the sums. A warp for each entry.
template <class T>
struct FoldParts {
  PartSums parts;
  /// Each is null if its sums are not wanted.
  GpuPointer<T> totals;
  GpuPointer<T> second_totals{};

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position entry, Position lane) const {
    return parts.share(entry, lane);
  }
  LAMINA_HOST_DEVICE void finish(Position entry, Position lane, const SumPair& total) const {
    if (lane != 0) return;
    if (!totals.is_null()) totals[entry] = static_cast<T>(total.first[0]);
    if (!second_totals.is_null()) second_totals[entry] = static_cast<T>(total.second[0]);
  }
};

}  // namespace lamina::cudnn
