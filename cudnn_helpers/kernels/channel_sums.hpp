#pragma once

// Two sums over each channel of a batch. A first kernel sums parts of the batch, enough of them to
// fill a GPU, and a second kernel adds up the parts.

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

/// The sums of each part of each channel, as [channels, count].
struct PartSums {
  GpuPointer<SumPair> sums;
  Position count;

  /// A lane's share of a channel's total.
  [[nodiscard]] LAMINA_HOST_DEVICE SumPair share(Position channel, Position lane) const {
    SumPair total{};
    for (Position part = lane; part < count; part += warp_lanes) {
      total = total + sums[channel * count + part];
    }
    return total;
  }
};

/// What the first kernels share. A warp takes one part of a column, which is a channel of planar
/// values and otherwise a pack of channels.
struct ColumnWalk {
  Grid grid;
  PartSums parts;

  [[nodiscard]] LAMINA_HOST_DEVICE Position columns() const {
    return grid.is_planar() ? grid.channels : grid.channels / grid.width;
  }
  /// The packs in a column.
  [[nodiscard]] LAMINA_HOST_DEVICE Position rows() const { return grid.packs() / columns(); }
  [[nodiscard]] LAMINA_HOST_DEVICE Position warps() const { return columns() * parts.count; }
  [[nodiscard]] LAMINA_HOST_DEVICE Position channel_of(Position warp) const {
    return warp % columns() * (grid.is_planar() ? 1 : grid.width);
  }

  /// Calls `visit` with the first position of each of a lane's packs.
  template <class Visit>
  LAMINA_HOST_DEVICE void for_each_pack(Position warp, Position lane, const Visit& visit) const {
    const Position channel = channel_of(warp);
    const Position pixels_per_pack = grid.is_planar() ? grid.width : 1;
    const Position step = parts.count * warp_lanes * pixels_per_pack;
    for (Position pixel = (warp / columns() * warp_lanes + lane) * pixels_per_pack;
         pixel < grid.pixels(); pixel += step) {
      visit(grid.at(pixel, channel));
    }
  }

  /// Calls `take(channel, sums)` for each channel of a warp's total.
  template <class Sum, int Width, class Take>
  LAMINA_HOST_DEVICE void for_each_channel(Position warp, const SumPairs<Sum, Width>& total,
                                           const Take& take) const {
    SumPair whole{};
    for (int j = 0; j < Width; ++j) {
      const SumPair one{{{total.first[j]}}, {{total.second[j]}}};
      whole = whole + one;
      if (!grid.is_planar()) take(channel_of(warp) + j, one);
    }
    if (grid.is_planar()) take(channel_of(warp), whole);
  }

  LAMINA_HOST_DEVICE void keep(Position warp, Position channel, const SumPair& sums) const {
    parts.sums[channel * parts.count + warp / columns()] = sums;
  }

  template <class Total>
  LAMINA_HOST_DEVICE void keep_all(Position warp, const Total& total) const {
    for_each_channel(warp, total, [&](Position c, const SumPair& sums) { keep(warp, c, sums); });
  }
};

/// The sums of d and d * d, where d is a real value less the first of its channel. A sum of the
/// values' own squares would cancel if their mean were far from zero.
template <class T>
struct SumDeviations : ColumnWalk {
  Source x;
  GpuLengths lengths;

  template <class P>
  [[nodiscard]] LAMINA_HOST_DEVICE auto partial(Position warp, Position lane) const {
    using Sum = typename P::Sum;
    auto origins = P::load(grid, x, grid.at(0, channel_of(warp)));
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
  /// Both are null if only the first sum is wanted.
  Source x{};
  GpuPointer<const T> centre{};
  /// If there is just one part, this may take the first sums, which spares the second kernel.
  GpuPointer<T> totals{};

  template <class P>
  [[nodiscard]] LAMINA_HOST_DEVICE auto partial(Position warp, Position lane) const {
    using Sum = typename P::Sum;
    const auto centres = P::of_channels(grid, centre, channel_of(warp));
    SumPairs<Sum, P::width> sums{};
    for_each_pack(warp, lane, [&](Position first) {
      const auto values = P::load(grid, x, first);
      const auto gradient = activation.template gradient_at<P>(first);
      for (int j = 0; j < P::width; ++j) {
        sums.first[j] += gradient[j];
        sums.second[j] += gradient[j] * (static_cast<Sum>(values[j]) - centres[j]);
      }
    });
    return sums;
  }

  template <class Total>
  LAMINA_HOST_DEVICE void finish(Position warp, const Total& total) const {
    for_each_channel(warp, total, [&](Position c, const SumPair& sums) {
      if (totals.is_null()) return keep(warp, c, sums);
      totals[c] = static_cast<T>(sums.first[0]);
    });
  }
};

/// Adds up the parts of the sums. A warp for each channel.
template <class T>
struct FoldParts {
  PartSums parts;
  GpuPointer<T> totals;
  /// Null if only the first sums are wanted.
  GpuPointer<T> second_totals{};

  [[nodiscard]] LAMINA_HOST_DEVICE SumPair partial(Position channel, Position lane) const {
    return parts.share(channel, lane);
  }
  LAMINA_HOST_DEVICE void finish(Position channel, Position lane, const SumPair& total) const {
    if (lane != 0) return;
    totals[channel] = static_cast<T>(total.first[0]);
    if (!second_totals.is_null()) second_totals[channel] = static_cast<T>(total.second[0]);
  }
};

}  // namespace lamina::cudnn
