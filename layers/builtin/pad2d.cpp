#include <lamina/layers/pad2d.hpp>

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "layers/builtin/excerpt.hpp"
#include "layers/builtin/window.hpp"

namespace lamina {

static std::span<const std::string_view> names_of(PadMode /*mode*/) {
  static constexpr std::string_view names[] = {"zeros", "reflect", "replicate"};
  return names;
}

namespace {

void list_fields(Object& object, Pad2D& settings) {
  object.required("padding", settings.padding);
  object.optional("mode", settings.mode);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto& settings = layer.settings<Pad2D>();
  const auto [top, bottom, left, right] = settings.padding;
  const Shape& input = layer.input_shape();
  require_image(input);
  if (settings.mode == PadMode::reflect &&
      (std::max(top, bottom) >= input[1] || std::max(left, right) >= input[2])) {
    throw InputError(fmt::format(
        "its input {} is too small to reflect so far; pad by less than its size, or replicate",
        layer.describe_input(0)));
  }
  layer.geometry = Excerpt{{.row = -top, .column = -left}, settings.mode};
  layer.output_shape = {input[0], top + input[1] + bottom, left + input[2] + right};
}

}  // namespace

LayerType pad2d_type() {
  return {Pad2D::type, settings_fields<Pad2D, list_fields>, resolve, make_reference_excerpt};
}

}  // namespace lamina
