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

}  // namespace

Index side_of_square(Index cells) {
  const Index side = std::llround(std::sqrt(static_cast<double>(std::max<Index>(cells, 0))));
  return side * side == cells ? side : 0;
}

std::optional<PositionResizer> PositionResizer::between(const Shape& table, const Layer& layer,
                                                        const Graph& graph) {
  if (layer.built_in_type() != PositionEmbedding::type || table.rank() != 2) return std::nullopt;
  const Layer* reader = &layer;
  while (reader->input_shapes[0].rank() != 3 && reader->inputs[0] >= 0) {
    reader = &graph.layers()[reader->inputs[0]];
  }
  const Shape& image = reader->input_shapes[0];
  if (image.rank() != 3 || table[1] != layer.output_shape[0]) return std::nullopt;
  const Index tokens = layer.output_shape[1] - image[1] * image[2];
  const Index side = side_of_square(table[0] - tokens);
  if (tokens < 0 || side == 0) return std::nullopt;
  return PositionResizer{tokens, table[1], side, {image[1], image[2]}};
}

Tensor PositionResizer::resize(TensorView table) const {
  const Tensor source(table, DType::float64);
  Tensor result({tokens + grid.rows * grid.columns, channels}, DType::float64);
  const double* from = source.values<double>().data();
  double* to = std::copy_n(from, tokens * channels, result.values<double>().data());
  for (Index cell = 0; cell < grid.rows * grid.columns; ++cell, to += channels) {
    for (const Tap& down : cubic_taps(cell / grid.columns, side, grid.rows)) {
      for (const Tap& across : cubic_taps(cell % grid.columns, side, grid.columns)) {
        const double* row = from + (tokens + down.position * side + across.position) * channels;
        for (Index c = 0; c < channels; ++c) to[c] += down.weight * across.weight * row[c];
      }
    }
  }
  return table.dtype() == DType::float64 ? result : Tensor(result, DType::float32);
}

}  // namespace lamina
