#pragma once

// The tables of ids and of positions.
//
// Atomics would add the gradients of one id in no fixed order. So the batch's steps are sorted by
// their ids, and each run of equal ids is added up in that order.

#include <cstdint>

#include "cudnn_helpers/kernels/lengths.hpp"

namespace lamina::cudnn {

/// One index for each value of the output, whose channels are last.
template <class T>
struct LookUpRows {
  Grid grid;
  GpuPointer<const Index> ids;
  GpuPointer<const T> table;
  Target y;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    store_one(y, grid.storage, i,
              table[ids[i / grid.channels] * grid.channels + i % grid.channels]);
  }
};

/// An id in the high half, and in the low half the step of the batch that has it. No two are equal.
using Occurrence = std::uint64_t;

/// One round of a merge sort, which joins sorted runs of `run` occurrences in pairs. One index for
/// each occurrence, which finds its own place.
struct MergeOccurrences {
  GpuPointer<const Index> ids;
  /// Null in the first round, which reads the ids.
  GpuPointer<const Occurrence> from;
  GpuPointer<Occurrence> to;
  Position count;
  Position run;

  [[nodiscard]] LAMINA_HOST_DEVICE Occurrence at(Position i) const {
    return from.is_null() ? static_cast<Occurrence>(ids[i]) << 32U | i : from[i];
  }

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Occurrence own = at(i);
    const Position other_run = ((i / run) ^ 1U) * run;
    Position low = other_run;
    Position high = other_run + run < count ? other_run + run : count;
    while (low < high) {
      const Position middle = low + (high - low) / 2;
      if (at(middle) < own) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    to[(i / run & ~1U) * run + i % run + (low - other_run)] = own;
  }
};

/// The sorted occurrences. A common id's run is added up in pieces, so that no thread has it all.
struct Runs {
  static constexpr Position piece = 64;

  /// Of the output, whose channels are last.
  Grid grid;
  GpuPointer<const Occurrence> sorted;

  [[nodiscard]] LAMINA_HOST_DEVICE Index id_at(Position place) const {
    return static_cast<Index>(sorted[place] >> 32U);
  }
  [[nodiscard]] LAMINA_HOST_DEVICE bool goes_on_at(Position place, Index id) const {
    return place < grid.outer && id_at(place) == id;
  }
  [[nodiscard]] LAMINA_HOST_DEVICE bool starts_at(Position place) const {
    return place == 0 || id_at(place - 1) != id_at(place);
  }
  [[nodiscard]] LAMINA_HOST_DEVICE static Position next_piece(Position place) {
    return (place / piece + 1) * piece;
  }
};

/// Leaves the sum of each piece of a run at its first place. One index for each value of `dy`.
template <class T>
struct SumPiecesOfRuns : Runs {
  Source dy;
  GpuPointer<T> sums;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Position first = i / grid.channels;
    if (first % piece != 0 && !starts_at(first)) return;
    const Index id = id_at(first);
    double sum = 0;
    for (Position place = first; place < next_piece(first) && goes_on_at(place, id); ++place) {
      const auto step = static_cast<Position>(sorted[place]);
      sum += load_one<T>(dy, grid.storage, grid.at(step, i % grid.channels));
    }
    sums[i] = static_cast<T>(sum);
  }
};

/// Writes the gradient of each row that the batch has. One index for each value of `sums`.
template <class T>
struct SumRuns : Runs {
  GpuPointer<const T> sums;
  GpuPointer<T> gradient;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Position first = i / grid.channels;
    if (!starts_at(first)) return;
    const Position channel = i % grid.channels;
    const Index id = id_at(first);
    double sum = 0;
    for (Position place = first; goes_on_at(place, id); place = next_piece(place)) {
      sum += sums[grid.at(place, channel)];
    }
    gradient[id * grid.channels + channel] = static_cast<T>(sum);
  }
};

/// One index for each value. The padding may lie past the table's last row, and is left out.
template <class T>
struct AddPositions {
  Grid grid;
  GpuLengths lengths;
  Index first_step;
  GpuPointer<const T> table;
  Source x;
  Target y;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Position pixel = grid.pixel_of(i);
    if (!lengths.is_real(pixel)) return;
    const Index row = first_step + pixel % lengths.steps;
    const T position = table[row * grid.channels + grid.channel_of(i)];
    store_one(y, grid.storage, i, load_one<T>(x, grid.storage, i) + position);
  }
};

/// The gradient of the table of positions. One index for each of its values.
template <class T>
struct SumOverExamples {
  Grid grid;
  Position steps;
  Index first_step;
  Source dy;
  GpuPointer<T> gradient;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index step = i / grid.channels - first_step;
    double sum = 0;
    if (step >= 0 && step < steps) {
      for (auto pixel = static_cast<Position>(step); pixel < grid.pixels(); pixel += steps) {
        sum += load_one<T>(dy, grid.storage, grid.at(pixel, i % grid.channels));
      }
    }
    gradient[i] = static_cast<T>(sum);
  }
};

}  // namespace lamina::cudnn
