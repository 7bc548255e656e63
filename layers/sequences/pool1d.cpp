#include <lamina/layers/pool1d.hpp>

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "layers/builtin/pooling.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Pool1D& settings) {
  object.optional("mode", settings.mode);
  object.required("kernel", settings.kernel, size_from_one);
  object.optional("stride", settings.stride, size_from_one);
  object.optional("padding", settings.padding);
  object.optional("count_padding", settings.count_padding);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto& settings = layer.settings<Pool1D>();
  if (settings.padding.size >= settings.kernel) {
    throw InputError(fmt::format(
        "the padding {} leaves windows with no input in them; make it less than the kernel {}",
        settings.padding.size, settings.kernel));
  }
  slide_along_steps(layer, settings.kernel, settings.stride.value_or(settings.kernel),
                    settings.padding);
  layer.output_shape = {layer.input_shape()[0], window_of(layer).columns.output};
  // A state starts as zeros, which pooling must not take for steps.
  if (layer.reach == StepReach::earlier_steps) layer.reach = StepReach::any_steps;
}

}  // namespace

LayerType pool1d_type() {
  return {Pool1D::type, settings_fields<Pool1D, list_fields>, resolve, make_reference_pooling};
}

}  // namespace lamina
