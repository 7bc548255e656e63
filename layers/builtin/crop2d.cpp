#include <lamina/layers/crop2d.hpp>

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "layers/builtin/excerpt.hpp"
#include "layers/builtin/window.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Crop2D& settings) {
  object.required("cropping", settings.cropping);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto [top, bottom, left, right] = layer.settings<Crop2D>().cropping;
  const Shape& input = layer.input_shape();
  require_image(input);
  if (top + bottom >= input[1] || left + right >= input[2]) {
    throw InputError(
        fmt::format("cutting {} rows and {} columns off its input {} leaves nothing; crop less",
                    top + bottom, left + right, layer.describe_input(0)));
  }
  layer.geometry = Excerpt{{.row = top, .column = left}};
  layer.output_shape = {input[0], input[1] - top - bottom, input[2] - left - right};
}

}  // namespace

LayerType crop2d_type() {
  return {Crop2D::type, settings_fields<Crop2D, list_fields>, resolve, make_reference_excerpt};
}

}  // namespace lamina
