#pragma once

// Padding and pooling.

#include <cmath>
#include <cstdint>

#include "cudnn_helpers/kernels/lengths.hpp"

namespace lamina::cudnn {

struct Plane {
  Index rows;
  Index columns;
};

/// Crops planes, or extends them with zeros. One index for each value of `to`.
struct ResizePlanes {
  GpuPointer<const double> from;
  Plane from_size;
  GpuPointer<double> to;
  Plane to_size;
  /// Where the first column of `from` lands.
  Index shift;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index column = i % to_size.columns - shift;
    const Index row = i / to_size.columns % to_size.rows;
    const Index plane = i / to_size.columns / to_size.rows;
    const bool inside = row < from_size.rows && column >= 0 && column < from_size.columns;
    to[i] = inside ? from[(plane * from_size.rows + row) * from_size.columns + column] : 0;
  }
};

/// The cells from `begin` up to, but not including, `end`.
struct Cells {
  int begin;
  int end;
};

/// How a pooling window slides along one axis.
struct Slide {
  int input;
  int output;
  int kernel;
  int stride;
  int before;

  [[nodiscard]] LAMINA_HOST_DEVICE int start_of(int window) const {
    return window * stride - before;
  }
  /// Those that are not padding.
  [[nodiscard]] LAMINA_HOST_DEVICE Cells cells_of(int window) const {
    const int start = start_of(window);
    return {start > 0 ? start : 0, start + kernel < input ? start + kernel : input};
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Cells windows_over(int cell) const {
    const int padded = cell + before;
    const int end = padded / stride + 1;
    return {padded < kernel ? 0 : (padded - kernel) / stride + 1, end < output ? end : output};
  }
};

/// The place of a maximum within its window, in row-major order.
using Tap = std::uint16_t;

/// What both passes of a pooling share. Its images are [images, rows, columns, depth], so a planar
/// batch has an image for each channel, and a depth of 1.
struct Pooling {
  /// Only its channels, storage and width count.
  Grid grid;
  Position depth;
  Slide rows;
  Slide columns;
  bool is_max;
  bool counts_padding;
  /// For each output. It is null for a mean, or if backward will not run.
  GpuPointer<Tap> winners{};
  /// Those of the input.
  GpuLengths lengths{};

  struct Place {
    Position image;
    int row;
    int column;
    Position channel;
  };

  [[nodiscard]] LAMINA_HOST_DEVICE Place place_of(Position value, int height, int width) const {
    const Position pixel = value / depth;
    const Position line = pixel / width;
    return {line / height, static_cast<int>(line % height), static_cast<int>(pixel % width),
            value % depth};
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position position_of(Place place, int height, int width) const {
    return ((place.image * height + place.row) * width + place.column) * depth + place.channel;
  }
  /// A window that starts past the end of its sequence has none.
  [[nodiscard]] LAMINA_HOST_DEVICE Cells columns_of(const Place& window) const {
    Slide own = columns;
    if (!lengths.are_full()) {
      own.input = static_cast<int>(lengths[window.image / (grid.channels / depth)]);
    }
    return own.cells_of(window.column);
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Tap tap_of(const Place& window, const Place& cell) const {
    return (cell.row - rows.start_of(window.row)) * columns.kernel + cell.column -
           columns.start_of(window.column);
  }
  template <class T>
  [[nodiscard]] LAMINA_HOST_DEVICE T divisor(const Place& window) const {
    if (counts_padding) return static_cast<T>(rows.kernel) * static_cast<T>(columns.kernel);
    const Cells down = rows.cells_of(window.row);
    const Cells across = columns_of(window);
    return static_cast<T>((down.end - down.begin) * (across.end - across.begin));
  }

  /// Calls `visit` for `place` moved to each row and column of a rectangle, in row-major order.
  template <class Visit>
  LAMINA_HOST_DEVICE static void sweep(Place place, Cells down, Cells across, const Visit& visit) {
    for (place.row = down.begin; place.row < down.end; ++place.row) {
      for (place.column = across.begin; place.column < across.end; ++place.column) visit(place);
    }
  }
};

/// The first maximum wins, unless there is a NaN. One index for each pack of the output.
template <class T>
struct Pool : Pooling {
  Source x;
  Target y;

  template <class P>
  LAMINA_HOST_DEVICE void run(Position pack) const {
    const Place window = place_of(pack * P::width, rows.output, columns.output);
    P::store(grid, y, pack * P::width, is_max ? maxima<P>(window, pack) : means<P>(window));
  }

  template <class P, class Visit>
  LAMINA_HOST_DEVICE void for_each_cell(const Place& window, const Visit& visit) const {
    sweep(window, rows.cells_of(window.row), columns_of(window), [&](const Place& cell) {
      visit(cell, P::load(grid, x, position_of(cell, rows.input, columns.input)));
    });
  }

  template <class P>
  [[nodiscard]] LAMINA_HOST_DEVICE auto maxima(const Place& window, Position pack) const {
    typename P::Values best{};
    Pack<Tap, P::width> taps{};
    bool is_first = true;
    for_each_cell<P>(window, [&](const Place& cell, const typename P::Values& values) {
      for (int j = 0; j < P::width; ++j) {
        const bool wins = is_first || values[j] > best[j] || std::isnan(values[j]);
        best[j] = wins ? values[j] : best[j];
        taps[j] = wins ? tap_of(window, cell) : taps[j];
      }
      is_first = false;
    });
    if (!winners.is_null()) winners.as<Pack<Tap, P::width>>()[pack] = taps;
    return best;
  }

  template <class P>
  [[nodiscard]] LAMINA_HOST_DEVICE auto means(const Place& window) const {
    Pack<typename P::Sum, P::width> sums{};
    for_each_cell<P>(window, [&](const Place& /*cell*/, const typename P::Values& values) {
      for (int j = 0; j < P::width; ++j) sums[j] += values[j];
    });
    typename P::Values result;
    for (int j = 0; j < P::width; ++j) result[j] = static_cast<T>(sums[j]) / divisor<T>(window);
    return result;
  }
};

/// Each cell gathers from the windows that cover it. One index for each pack of the input.
template <class T>
struct PoolBackward : Pooling {
  Source dy;
  Target dx;

  template <class P>
  LAMINA_HOST_DEVICE void run(Position pack) const {
    const Place cell = place_of(pack * P::width, rows.input, columns.input);
    typename P::Values sums{};
    sweep(cell, rows.windows_over(cell.row), columns.windows_over(cell.column),
          [&](const Place& window) { gather<P>(window, cell, sums); });
    P::store(grid, dx, pack * P::width, sums);
  }

  template <class P>
  LAMINA_HOST_DEVICE void gather(const Place& window, const Place& cell,
                                 typename P::Values& sums) const {
    const Position first = position_of(window, rows.output, columns.output);
    const auto upstream = P::load(grid, dy, first);
    if (is_max) {
      const auto taps = winners.as<Pack<Tap, P::width>>()[first / P::width];
      const Tap own = tap_of(window, cell);
      for (int j = 0; j < P::width; ++j) sums[j] += taps[j] == own ? upstream[j] : 0;
    } else {
      for (int j = 0; j < P::width; ++j) sums[j] += upstream[j] / divisor<T>(window);
    }
  }
};

/// A plane's sum, and its first maximum or else its last NaN, over some of its pixels.
struct PlaneSummary {
  double sum;
  double best;
  int winner;  ///< negative if it covers no pixel

  LAMINA_HOST_DEVICE PlaneSummary operator+(const PlaneSummary& other) const {
    const bool is_earlier = winner < other.winner;
    bool wins = best > other.best || (best == other.best && is_earlier);
    if (std::isnan(best)) wins = !std::isnan(other.best) || !is_earlier;
    const PlaneSummary& kept = winner >= 0 && (wins || other.winner < 0) ? *this : other;
    return {sum + other.sum, kept.best, kept.winner};
  }
};

/// A warp for each plane, which is one channel of one example.
template <class T>
struct PoolPlanes {
  Grid grid;
  GpuLengths lengths;
  Source x;
  Target y;
  GpuPointer<int> winners;  ///< null for a mean

  [[nodiscard]] LAMINA_HOST_DEVICE PlaneSummary partial(Position plane, Position lane) const {
    PlaneSummary summary{0, 0, -1};
    const Position example = plane / grid.channels;
    const Position length = lengths[example];
    for (Position p = lane; p < length; p += warp_lanes) {
      const Position i = grid.at(example * lengths.steps + p, plane % grid.channels);
      const double value = load_one<T>(x, grid.storage, i);
      summary = summary + PlaneSummary{value, value, static_cast<int>(p)};
    }
    return summary;
  }

  LAMINA_HOST_DEVICE void finish(Position plane, Position lane, const PlaneSummary& total) const {
    if (lane != 0) return;
    const double result =
        winners.is_null() ? total.sum / lengths[plane / grid.channels] : total.best;
    store_one(y, grid.storage, plane, static_cast<T>(result));
    if (!winners.is_null()) winners[plane] = total.winner;
  }
};

/// Gives a plane's gradient to its winner, or in equal shares to all of its pixels if `winners` is
/// null. One index for each value.
template <class T>
struct SpreadOverPlanes {
  Grid grid;
  GpuLengths lengths;
  Source dy;
  Target dx;
  GpuPointer<const int> winners;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Position example = grid.pixel_of(i) / lengths.steps;
    const Position plane = example * grid.channels + grid.channel_of(i);
    const auto pixel = static_cast<int>(grid.pixel_of(i) % lengths.steps);
    const T upstream = load_one<T>(dy, grid.storage, plane);
    const T share = winners.is_null() ? upstream / static_cast<T>(lengths[example])
                                      : (winners[plane] == pixel ? upstream : 0);
    store_one(dx, grid.storage, i, share);
  }
};

}  // namespace lamina::cudnn
