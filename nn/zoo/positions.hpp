#pragma once

#include <optional>

#include <lamina/layer_config.hpp>
#include <lamina/tensor.hpp>

namespace lamina {

class Graph;
struct Layer;

/// The side of a square of that many cells, or 0 if there is none.
[[nodiscard]] Index side_of_square(Index cells);

/// Fits a ViT's table of positions to another grid of patches, as transformers does.
struct PositionResizer {
  /// Empty unless the layer adds positions to an image's patches, and `table` could be its weight
  /// for a square image.
  [[nodiscard]] static std::optional<PositionResizer> between(const Shape& table,
                                                              const Layer& layer,
                                                              const Graph& graph);
  /// Empty unless the layer of that name adds positions to such patches in the `source` too.
  [[nodiscard]] static std::optional<PositionResizer> between(const Graph& source,
                                                              const Layer& layer,
                                                              const Graph& graph);
  [[nodiscard]] bool changes_grid() const {
    return from.rows != to.rows || from.columns != to.columns;
  }
  [[nodiscard]] Tensor resize(TensorView table) const;

  /// The rows before those of the patches, which stay as they are.
  Index tokens;
  Index channels;
  Size2D from;
  Size2D to;
};

[[nodiscard]] bool has_positions_of_patches(const Graph& graph);

/// Fits the tables of a model of the network `source` to `graph`. Returns whether any has changed.
bool fit_positions(NamedTensors& tensors, const Graph& source, const Graph& graph);

}  // namespace lamina
