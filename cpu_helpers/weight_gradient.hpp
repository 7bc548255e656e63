#pragma once

#include <cstddef>
#include <vector>

#include "cpu_helpers/bands.hpp"
#include "layers/helper.hpp"

namespace lamina::cpu {

/// The weight gradient of a convolution: the forward product with its two tables swapped, so that
/// the taps are its rows and a band's outputs are its depth.
///
/// A task owns one tile of [some planes' taps, some output channels] and sums it over a run of
/// bands. Small weights make few tiles, so they get several runs, which are added up afterwards.
template <class T>
class WeightGradient {
 public:
  /// `sweep` is the forward pass. Adds what it needs to `scratch_bytes`.
  WeightGradient(const Kernels<T>& kernels, const Sweep& sweep, int threads,
                 std::size_t& scratch_bytes);

  void run(const T* input, const T* upstream, T* gradient, void* scratch) const;

 private:
  struct Tile {
    Range planes;
    Range depth;
    Range channels;
  };

  [[nodiscard]] Index tile_count() const { return planes_.count() * channels_.count(); }
  [[nodiscard]] Tile tile(Index index) const;
  void sum_run(Index task, const T* input, const T* upstream, void* scratch, int worker) const;
  void gather(Index index, T* gradient, void* scratch) const;

  const Kernels<T>& kernels_;
  Bands<T> bands_;
  int threads_;
  Index panel_width_;
  Blocks planes_;
  Blocks channels_;
  Blocks runs_;
  std::vector<Index> tap_offsets_;  ///< in a buffer that holds only its tile's planes
  std::vector<Index> tile_rows_;
  Slot<T> partial_tiles_;  ///< [tile][run]
  Slot<T> buffers_;
  Slot<T> packed_upstream_;
};

}  // namespace lamina::cpu
