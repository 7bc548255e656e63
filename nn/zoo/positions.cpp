#include "nn/zoo/positions.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <lamina/layers/position_embedding.hpp>
#include "nn/plan/graph.hpp"

namespace lamina {
namespace {

struct Tap {
  Index position;
  double weight;
};

/// Keys' cubic with PyTorch's slope of -0.75, and no widening against aliasing. So the filter that
/// scales pictures would not give these values.
std::array<Tap, 4> cubic_taps(Index position, Index from, Index to) {
  constexpr double slope = -0.75;
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double centre = (static_cast<double>(position) + 0.5) * scale - 0.5;
  std::array<Tap, 4> taps{};
  auto source = static_cast<Index>(std::floor(centre)) - 1;
  for (Tap& tap : taps) {
    const double x = std::abs(centre - static_cast<double>(source));
    tap = {std::clamp<Index>(source++, 0, from - 1), x <= 1
                                                         ? ((slope + 2) * x - slope - 3) * x * x + 1
                                                         : (((x - 5) * x + 8) * x - 4) * slope};
  }
  return taps;
}

/// One that leaves the layer's table as it is. Empty unless that is for an image's patches.
std::optional<PositionResizer> patches_of(const Layer& layer, const Graph& graph) {
  if (layer.built_in_type() != PositionEmbedding::type) return std::nullopt;
  const Layer* reader = &layer;
  while (reader->input_shapes[0].rank() != 3 && reader->inputs[0] >= 0) {
    reader = &graph.layers()[reader->inputs[0]];
  }
  const Shape& image = reader->input_shapes[0];
  if (image.rank() != 3) return std::nullopt;
  const Index tokens = layer.output_shape[1] - image[1] * image[2];
  if (tokens < 0) return std::nullopt;
  const Size2D grid(image[1], image[2]);
  return PositionResizer{tokens, layer.output_shape[0], grid, grid};
}

}  // namespace

Index side_of_square(Index cells) {
  const Index side = std::llround(std::sqrt(static_cast<double>(std::max<Index>(cells, 0))));
  return side * side == cells ? side : 0;
}

std::optional<PositionResizer> PositionResizer::between(const Shape& table, const Layer& layer,
                                                        const Graph& graph) {
  std::optional<PositionResizer> resizer = patches_of(layer, graph);
  if (!resizer || table.rank() != 2 || table[1] != resizer->channels) return std::nullopt;
  resizer->from = side_of_square(table[0] - resizer->tokens);
  return resizer->from.rows == 0 ? std::nullopt : resizer;
}

std::optional<PositionResizer> PositionResizer::between(const Graph& source, const Layer& layer,
                                                        const Graph& graph) {
  std::optional<PositionResizer> ours = patches_of(layer, graph);
  if (!ours) return std::nullopt;
  const std::span<const Layer> layers = source.layers();
  const auto namesake = std::ranges::find(layers, layer.name, &Layer::name);
  if (namesake == layers.end()) return std::nullopt;
  const std::optional<PositionResizer> theirs = patches_of(*namesake, source);
  if (!theirs || theirs->tokens != ours->tokens || theirs->channels != ours->channels) {
    return std::nullopt;
  }
  ours->from = theirs->from;
  return ours;
}

Tensor PositionResizer::resize(TensorView table) const {
  const Tensor source(table, DType::float64);
  Tensor result({tokens + to.rows * to.columns, channels}, DType::float64);
  const double* values = source.values<double>().data();
  double* sums = std::copy_n(values, tokens * channels, result.values<double>().data());
  for (Index cell = 0; cell < to.rows * to.columns; ++cell, sums += channels) {
    for (const Tap& down : cubic_taps(cell / to.columns, from.rows, to.rows)) {
      for (const Tap& across : cubic_taps(cell % to.columns, from.columns, to.columns)) {
        const double* row =
            values + (tokens + down.position * from.columns + across.position) * channels;
        for (Index c = 0; c < channels; ++c) sums[c] += down.weight * across.weight * row[c];
      }
    }
  }
  return table.dtype() == DType::float64 ? result : Tensor(result, DType::float32);
}

bool has_positions_of_patches(const Graph& graph) {
  return std::ranges::any_of(
      graph.layers(), [&](const Layer& layer) { return patches_of(layer, graph).has_value(); });
}

bool fit_positions(NamedTensors& tensors, const Graph& source, const Graph& graph) {
  bool has_changed = false;
  for (const Layer& layer : graph.layers()) {
    const auto resizer = PositionResizer::between(source, layer, graph);
    if (!resizer || !resizer->changes_grid()) continue;
    Tensor& table = tensors.at(layer.name + ".weight");
    table = resizer->resize(table);
    has_changed = true;
  }
  return has_changed;
}

}  // namespace lamina
