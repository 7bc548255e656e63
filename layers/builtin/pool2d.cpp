#include <lamina/layers/pool2d.hpp>

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "layers/builtin/pooling.hpp"
#include "layers/builtin/window.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {

namespace {

void list_fields(Object& object, Pool2D& settings) {
  object.optional("mode", settings.mode);
  object.required("kernel", settings.kernel);
  object.optional("stride", static_cast<std::optional<Size2D>&>(settings.stride));
  object.optional("padding", settings.padding);
  object.optional("count_padding", settings.count_padding);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto& settings = layer.settings<Pool2D>();
  const Size2D kernel = settings.kernel;
  const Size2D padding = settings.padding.size;
  if (padding.rows >= kernel.rows || padding.columns >= kernel.columns) {
    throw InputError(fmt::format(
        "the padding [{}, {}] leaves windows with no input in them; make it less than the kernel "
        "[{}, {}]",
        padding.rows, padding.columns, kernel.rows, kernel.columns));
  }
  layer.geometry =
      slide_window(layer.input_shape(), kernel, settings.stride.value_or(kernel), settings.padding);
  layer.output_shape = window_of(layer).output_shape(layer.input_shape()[0]);
}

}  // namespace

LayerType pool2d_type() {
  return {Pool2D::type, settings_fields<Pool2D, list_fields>, resolve, make_reference_pooling};
}

}  // namespace lamina
