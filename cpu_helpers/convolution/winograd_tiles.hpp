#pragma once

// What the passes of a Winograd convolution share: the choice of tile, and the transforms of one.

#include <optional>
#include <string>

#include "cpu_helpers/convolution/convolution_passes.hpp"

namespace lamina::cpu {

/// The points along each axis. A tile has points - taps + 1 outputs along it.
struct WinogradPoints {
  Index rows = 1;
  Index columns = 1;

  [[nodiscard]] Index count() const { return rows * columns; }
};

/// The tile that should take the least time for this sweep, or none if the direct method should be
/// faster.
template <class T>
[[nodiscard]] std::optional<WinogradPoints> choose_winograd(const Sweep& sweep, Index lanes);

template <class T>
std::unique_ptr<Filter<T>> make_winograd_filter(const PassRequest<T>& request,
                                                WinogradPoints points);
template <class T>
std::unique_ptr<FilterGradient<T>> make_winograd_gradient(const PassRequest<T>& request,
                                                          WinogradPoints points);

/// The tiles of a batch, in row-major order. A transformed tile is a line of channels for each
/// pair of points, and those lines are `point_step` apart.
template <class T>
class WinogradTiles {
 public:
  /// The most channels that a transform takes at a time.
  static constexpr Index most_channels = 512 / sizeof(T);

  WinogradTiles(const PassRequest<T>& request, WinogradPoints points, ScratchBytes& scratch_bytes);

  [[nodiscard]] Index count() const { return sweep_.batch * down_.count() * across_.count(); }
  [[nodiscard]] Index points() const { return points_.count(); }

  /// A tile's outputs.
  struct Place {
    Index image = 0;
    Range rows;
    Range columns;
  };
  [[nodiscard]] Place place_of(Index tile) const;
  /// Moves on to the next tile, which is quicker than dividing.
  void advance(Place& place) const;
  /// The offset of the first channel of the tile's top left output.
  [[nodiscard]] Index destination_of(const Place& place) const;

  /// Where transformed tiles lie: each has a line of `channels` for each point.
  struct Transformed {
    T* first;
    Index channels;
    Index tile_step;
    Index point_step;
  };

  [[nodiscard]] T* workspace(Scratch scratch, int worker) const {
    return halfway_.in(scratch, worker);
  }

  /// Calls `visit(place)` for each run of those tiles that lie side by side.
  template <class Visit>
  void for_runs(Range tiles, const Visit& visit) const {
    for (Index tile = tiles.begin; tile < tiles.end;) {
      const Index count = std::min(across_.count() - tile % across_.count(), tiles.end - tile);
      Place run = place_of(tile);
      run.columns.end = std::min(run.columns.begin + count * across_.size(), across_.total());
      visit(run);
      tile += count;
    }
  }

  // The pointers to images are those of the first channel to take.
  /// Adds the inputs that the tiles above have not read.
  void add_inputs(Range tiles, const T* source, Index channels, Upcoming& upcoming) const;
  void add_outputs(Range tiles, const T* destination, Index channels, Upcoming& upcoming) const;
  void spread_inputs(Range tiles, const T* source, const Transformed& to, T* workspace) const;
  void evaluate_outputs(Range tiles, const T* destination, const Transformed& to,
                        T* workspace) const;
  /// Returns false if it wrote NaN or infinity.
  bool collect_outputs(Range tiles, const Transformed& from, const T* bias, T* destination,
                       T* workspace) const;

 private:
  struct AxisKernels {
    TransformKernel<T> spread;
    TransformKernel<T> evaluate;
    TransformKernel<T> collect;
  };
  static AxisKernels kernels_for(const Kernels<T>& kernels, Index points, Index outputs);

  Sweep sweep_;
  WinogradPoints points_;
  Blocks down_;
  Blocks across_;
  AxisKernels vertical_;
  AxisKernels horizontal_;
  WorkerSlot<T> halfway_;  ///< a tile between its two transforms
};

}  // namespace lamina::cpu
