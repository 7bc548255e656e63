#pragma once

// Where branches are joined side by side.

#include "cudnn_helpers/kernels/grid.hpp"

namespace lamina::cudnn {

/// The place of a batch of smaller images within a batch of larger ones.
struct Tile {
  /// How a tile lies along one axis.
  struct Axis {
    Position start;
    Position size;
    Position whole;
  };

  /// In the order of the layout.
  Axis outer;
  Axis middle;
  Axis inner;

  [[nodiscard]] LAMINA_HOST_DEVICE Position position_in_whole(Position i) const {
    const Position line = i / inner.size;
    const Position plane = line / middle.size;
    const Position whole_plane =
        plane / outer.size * outer.whole + outer.start + plane % outer.size;
    const Position whole_line = whole_plane * middle.whole + middle.start + line % middle.size;
    return whole_line * inner.whole + inner.start + i % inner.size;
  }
};

/// Puts a tile in its place, or cuts it out. One index for each value of the tile.
template <class T>
struct MoveTile {
  Tile tile;
  bool cuts;
  Storage storage;
  Source from;
  Target to;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const Position in_whole = tile.position_in_whole(i);
    store_one(to, storage, cuts ? i : in_whole, load_one<T>(from, storage, cuts ? in_whole : i));
  }
};

}  // namespace lamina::cudnn
