#include <lamina/layers/tile_assembly.hpp>

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "layers/builtin/assembly.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, TileAssembly& settings) {
  object.required("columns", settings.columns, size_from_one);
}

void require_alike(const Layer& layer, std::size_t tile, std::size_t other, std::size_t axis,
                   std::string_view rule) {
  if (layer.input_shapes[tile][axis] == layer.input_shapes[other][axis]) return;
  throw InputError(fmt::format("it cannot tile {} with {}, because {}; change their sizes or order",
                               layer.describe_input(other), layer.describe_input(tile), rule));
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto columns = static_cast<std::size_t>(layer.settings<TileAssembly>().columns);
  const std::size_t tiles = layer.input_shapes.size();
  if (tiles % columns != 0) {
    throw InputError(fmt::format(
        "its {} inputs, up to {}, do not fill rows of {} columns; change \"inputs\" or \"columns\"",
        tiles, layer.describe_input(tiles - 1), columns));
  }
  Index height = 0;
  Index width = 0;
  for (std::size_t i = 0; i < tiles; ++i) {
    const Shape& tile = layer.input_shapes[i];
    if (tile.rank() != 3) {
      throw InputError(fmt::format("it cannot tile {}, which is flat; give it images of [C, H, W]",
                                   layer.describe_input(i)));
    }
    require_alike(layer, i, 0, 0, "all tiles have the same channels");
    require_alike(layer, i, i - i % columns, 1, "a row's tiles have one height");
    require_alike(layer, i, i % columns, 2, "a column's tiles have one width");
    if (i % columns == 0) height += tile[1];
    if (i < columns) width += tile[2];
  }
  layer.output_shape = {layer.input_shapes.front()[0], height, width};
}

}  // namespace

LayerType tile_assembly_type() {
  return {TileAssembly::type, settings_fields<TileAssembly, list_fields>, resolve,
          make_reference_assembly};
}

}  // namespace lamina
