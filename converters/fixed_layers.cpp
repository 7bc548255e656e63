#include "converters/fixed_layers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/layers/conv1d.hpp>
#include <lamina/layers/conv2d.hpp>
#include <lamina/layers/dense.hpp>
#include <lamina/layers/global_pool.hpp>
#include <lamina/layers/pool1d.hpp>
#include <lamina/layers/reshape.hpp>
#include <lamina/layers/slice.hpp>

namespace lamina::converters {
namespace {

Index add_frozen(Draft& draft, std::string_view name, const LayerConfig& settings, Index input,
                 Tensor weight) {
  const Index layer = draft.add(name, settings, {input});
  draft.freeze(layer);
  draft.set(layer, "weight", std::move(weight.reshape(draft.layer(layer).parameters[0].shape)));
  return layer;
}

/// With this stride, one window is all that fits into a sequence of any usual length.
Index add_first_step(Draft& draft, Index sequence) {
  const Index stride = std::max<Index>(Index{1} << 20, draft.shape_of(sequence)[1]);
  const Index first = draft.add("first_step", Pool1D{.kernel = 1, .stride = stride}, {sequence});
  return draft.add("first_step_row", GlobalPool{}, {first});
}

}  // namespace

LayerConfig linear_layer(const Shape& input, Index outputs, bool bias) {
  if (input.rank() == 1) return Dense{.n_out = outputs, .bias = bias};
  if (is_sequence(input)) return Conv1D{.n_out = outputs, .kernel = 1, .bias = bias};
  return Conv2D{.n_out = outputs, .kernel = 1, .bias = bias};
}

Tensor one_hot_rows(Index rows, Index columns, const Sizes& ones) {
  check_computed_size({rows, columns}, DType::float32);
  Tensor matrix({rows, columns});
  for (Index i = 0; i < std::ssize(ones); ++i) matrix.values<float>()[i * columns + ones[i]] = 1;
  return matrix;
}

Index add_choice(Draft& draft, std::string_view name, Index input, const Sizes& channels,
                 Index width) {
  const Shape shape = draft.shape_of(input);
  return add_frozen(draft, name, linear_layer(shape, width, false), input,
                    one_hot_rows(width, shape[0], channels));
}

Index add_sum_of_halves(Draft& draft, Index input, double factor) {
  const Shape shape = draft.shape_of(input);
  const Index half = shape[0] / 2;
  Tensor matrix = one_hot_rows(half, shape[0], {});
  for (Index i = 0; i < shape[0]; ++i) {
    matrix.values<float>()[i % half * shape[0] + i] = static_cast<float>(factor);
  }
  return add_frozen(draft, draft.name_of(input) + "_sum", linear_layer(shape, half, false), input,
                    std::move(matrix));
}

Index add_step(Draft& draft, Index sequence, Index step, Findings& findings) {
  const Shape shape = draft.shape_of(sequence);
  if (draft.shape_of(network_input).rank() != 3) {  // an image always gives as many steps
    if (step == 0) return add_first_step(draft, sequence);
    findings.notice(fmt::format(
        "step {} of {} of \"{}\" is taken, and is not a recurrent layer's final state, so the "
        "model takes only its input's own length; final states or a mean over the steps would take "
        "any",
        step + 1, shape[1], draft.name_of(sequence)));
  }
  const Index one = draft.add("one_step", Slice{.axis = 1, .start = step, .size = 1}, {sequence});
  return draft.add("one_step_row", Reshape{{shape[0]}}, {one});
}

}  // namespace lamina::converters
