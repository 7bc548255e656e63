#include <lamina/layers/slice.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include <lamina/error.hpp>
#include "layers/builtin/excerpt.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Slice& settings) {
  object.optional("axis", settings.axis, Bounds{.low = 0, .high = 2});
  object.optional("start", settings.start, size_from_zero);
  object.optional("size", settings.size, size_from_one);
}

void resolve(Layer& layer, const Defaults& /*defaults*/) {
  const auto& [axis, start, wanted] = layer.settings<Slice>();
  const Shape& input = layer.input_shape();
  std::vector<Index> sizes(input.begin(), input.end());
  if (axis >= std::ssize(sizes)) {
    throw InputError(fmt::format("its input {} has no axis {}; count from 0 for the channels",
                                 layer.describe_input(0), axis));
  }
  const Index size = wanted.value_or(std::max<Index>(sizes[axis] - start, 1));
  if (start + size > sizes[axis]) {
    throw InputError(fmt::format(
        "it reaches position {} of axis {}, but its input {} ends at {}; lower start or size",
        start + size - 1, axis, layer.describe_input(0), sizes[axis] - 1));
  }
  sizes[axis] = size;
  layer.output_shape = Shape(sizes);
  Excerpt box;
  if (axis == 0) {
    box.corner.channel = start;
    layer.reach = StepReach::own_step;
  } else if (axis + 1 == std::ssize(sizes)) {
    box.corner.column = start;
  } else {
    box.corner.row = start;
  }
  layer.geometry = box;
}

}  // namespace

LayerType slice_type() {
  return {Slice::type, settings_fields<Slice, list_fields>, resolve, make_reference_excerpt};
}

}  // namespace lamina
