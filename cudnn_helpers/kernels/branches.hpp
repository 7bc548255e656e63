#pragma once

// Where branches meet.

#include "cudnn_helpers/kernels/gpu_pointer.hpp"

namespace lamina::cudnn {

/// One index for each value. `sum` may be either term.
template <class T>
struct AddValues {
  GpuPointer<const T> first;
  GpuPointer<const T> second;
  GpuPointer<T> sum;

  LAMINA_HOST_DEVICE void operator()(Index i) const { sum[i] = first[i] + second[i]; }
};

/// The place of a batch of smaller images within a batch of larger ones.
struct Tile {
  /// How a tile lies along one axis.
  struct Axis {
    Index start;
    Index size;
    Index whole;
  };

  Axis channels;
  Axis rows;
  Axis columns;

  [[nodiscard]] LAMINA_HOST_DEVICE Index position_in_whole(Index i) const {
    const Index line = i / columns.size;
    const Index plane = line / rows.size;
    const Index channel =
        plane / channels.size * channels.whole + channels.start + plane % channels.size;
    const Index row = channel * rows.whole + rows.start + line % rows.size;
    return row * columns.whole + columns.start + i % columns.size;
  }
};

/// One index for each value of `part`.
template <class T>
struct PlaceTile {
  Tile tile;
  GpuPointer<const T> part;
  GpuPointer<T> whole;

  LAMINA_HOST_DEVICE void operator()(Index i) const { whole[tile.position_in_whole(i)] = part[i]; }
};

/// One index for each value of `part`.
template <class T>
struct CutTile {
  Tile tile;
  GpuPointer<const T> whole;
  GpuPointer<T> part;

  LAMINA_HOST_DEVICE void operator()(Index i) const { part[i] = whole[tile.position_in_whole(i)]; }
};

}  // namespace lamina::cudnn
