#pragma once

// Kernels whose outputs are copies or blends of their inputs. Going back, each input gathers from
// the outputs that read it, so the sums have a fixed order.

#include <lamina/layers/pad2d.hpp>
#include "cudnn_helpers/kernels/windows.hpp"

namespace lamina::cudnn {

/// Output o of an axis lies at (o * step + offset) / divisor among its inputs. Whole numbers keep
/// that exact, so both passes agree on who reads what.
struct AxisMap {
  int inputs;
  int outputs;
  Index step = 1;
  Index offset = 0;
  Index divisor = 1;
  /// Whether a place between two inputs reads both, and not just the one before it.
  bool blends = false;
  PadMode outside = PadMode::replicate;

  /// What one output reads: none, one or two inputs.
  template <class T>
  struct Reading {
    Cells cells;
    T second_share;

    [[nodiscard]] LAMINA_HOST_DEVICE T share_of(int input) const {
      if (input < cells.begin || input >= cells.end) return 0;
      return input == cells.begin ? 1 - second_share : second_share;
    }
  };

  template <class T>
  [[nodiscard]] LAMINA_HOST_DEVICE Reading<T> reading_of(int output) const {
    const Index last = (inputs - 1) * divisor;
    Index place = output * step + offset;
    if (place < 0 || place > last) {
      if (outside == PadMode::zeros) return {};
      const Index edge = place < 0 ? 0 : last;
      place = outside == PadMode::reflect ? 2 * edge - place : edge;
    }
    const auto first = static_cast<int>(place / divisor);
    const Index rest = blends ? place % divisor : 0;
    return {{first, first + (rest == 0 ? 1 : 2)}, static_cast<T>(rest) / static_cast<T>(divisor)};
  }

  /// All the outputs that read an input, and perhaps some that do not.
  [[nodiscard]] LAMINA_HOST_DEVICE Cells readers_of(int input) const {
    if (inputs == 1) return {0, outputs};
    Index begin = ((blends ? (input - 1) * divisor + 1 : input * divisor) - offset) / step;
    Index end = ((input + 1) * divisor - 1 - offset) / step + 1;
    if (outside == PadMode::replicate) {
      if (input == 0) begin = 0;
      if (input == inputs - 1) end = outputs;
    } else if (outside == PadMode::reflect) {
      const Index to_the_edge = inputs - 1 - input;
      if (begin - 2 * Index{input} >= 0) begin -= 2 * Index{input};
      if (end + 2 * to_the_edge <= outputs) end += 2 * to_the_edge;
    }
    return {clamped(begin), clamped(end)};
  }

  [[nodiscard]] LAMINA_HOST_DEVICE int clamped(Index output) const {
    return static_cast<int>(output < 0 ? 0 : (output > outputs ? outputs : output));
  }
};

/// What both passes of a padding, a crop or an enlargement share.
struct Resampling {
  /// Of the output. Its width is that of both sides.
  Grid grid;
  Grid input;
  AxisMap rows;
  AxisMap columns;
  /// The input's channel that is the output's first.
  Position first_channel = 0;

  struct Pixel {
    Position example;
    int row;
    int column;
  };

  [[nodiscard]] LAMINA_HOST_DEVICE static Pixel pixel_at(Position pixel, int height, int width) {
    const Position line = pixel / width;
    return {line / height, static_cast<int>(line % height), static_cast<int>(pixel % width)};
  }
  [[nodiscard]] LAMINA_HOST_DEVICE static Position number_of(Pixel pixel, int height, int width) {
    return (pixel.example * height + pixel.row) * width + pixel.column;
  }
};

/// One index for each pack of the output.
template <class T>
struct Resample : Resampling {
  Source x;
  Target y;

  template <class P>
  LAMINA_HOST_DEVICE void run(Position pack) const {
    const Position first = pack * P::width;
    const Position channel = first_channel + grid.channel_of(first);
    const Pixel own = pixel_at(grid.pixel_of(first), rows.outputs, columns.outputs);
    const auto down = rows.reading_of<T>(own.row);
    const auto across = columns.reading_of<T>(own.column);
    typename P::Values sums{};
    for (int row = down.cells.begin; row < down.cells.end; ++row) {
      for (int column = across.cells.begin; column < across.cells.end; ++column) {
        const Position pixel = number_of({own.example, row, column}, rows.inputs, columns.inputs);
        const auto values = P::load(input, x, input.at(pixel, channel));
        const T share = down.share_of(row) * across.share_of(column);
        for (int j = 0; j < P::width; ++j) sums[j] += share * values[j];
      }
    }
    P::store(grid, y, first, sums);
  }
};

/// One index for each pack of the input.
template <class T>
struct ResampleBackward : Resampling {
  Source dy;
  Target dx;

  template <class P>
  LAMINA_HOST_DEVICE void run(Position pack) const {
    const Position first = pack * P::width;
    const Position channel = input.channel_of(first);
    typename P::Values sums{};
    if (channel >= first_channel && channel < first_channel + grid.channels) {
      gather<P>(pixel_at(input.pixel_of(first), rows.inputs, columns.inputs),
                channel - first_channel, sums);
    }
    P::store(input, dx, first, sums);
  }

  template <class P>
  LAMINA_HOST_DEVICE void gather(const Pixel& own, Position channel,
                                 typename P::Values& sums) const {
    const Cells down = rows.readers_of(own.row);
    const Cells across = columns.readers_of(own.column);
    for (int row = down.begin; row < down.end; ++row) {
      const T of_row = rows.reading_of<T>(row).share_of(own.row);
      for (int column = across.begin; column < across.end && of_row != 0; ++column) {
        const T share = of_row * columns.reading_of<T>(column).share_of(own.column);
        if (share == 0) continue;  // or else a NaN would spread
        const Position pixel = number_of({own.example, row, column}, rows.outputs, columns.outputs);
        const auto upstream = P::load(grid, dy, grid.at(pixel, channel));
        for (int j = 0; j < P::width; ++j) sums[j] += share * upstream[j];
      }
    }
  }
};

/// Writes the rows of a table into the first steps of each example. One index for each value that
/// it writes.
template <class T>
struct PlaceTokens {
  Grid grid;
  Position steps;
  Position tokens;
  GpuPointer<const T> table;
  Target y;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Position channel = i % grid.channels;
    const Position token = i / grid.channels % tokens;
    const Position example = i / grid.channels / tokens;
    store_one(y, grid.storage, grid.at(example * steps + token, channel),
              table[token * grid.channels + channel]);
  }
};

/// Deals out the channels of equal groups in turn. One index for each value.
template <class T>
struct ShuffleChannels {
  Grid grid;
  Position groups;
  Source from;
  Target to;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Position channel = grid.channel_of(i);
    const Position source = channel % groups * (grid.channels / groups) + channel / groups;
    store_one(to, grid.storage, i,
              load_one<T>(from, grid.storage, grid.at(grid.pixel_of(i), source)));
  }
};

}  // namespace lamina::cudnn
