#include "converters/dl4j/assembly.hpp"

#include <fmt/core.h>

#include <lamina/layers.hpp>
#include "converters/fixed_layers.hpp"
#include "converters/padding.hpp"

namespace lamina::converters {
namespace {

void check_input(const SavedLayer& layer, const Shape& input) {
  const bool is_flattened = layer.is<Dense, Output>() && !is_sequence(input);
  if (layer.image && *layer.image != input &&
      !(is_flattened && input.rank() == 1 && layer.image->elements() == input.elements())) {
    throw InputError(fmt::format("its preprocessor takes {}, but its input is {}",
                                 to_string(*layer.image), to_string(input)));
  }
  if (layer.is<Output>() && layer.is_rnn_output() != is_sequence(input)) {
    throw InputError(fmt::format(
        "its input is {}, and only an RnnOutputLayer takes a sequence, and nothing else",
        to_string(input)));
  }
  if (layer.is<GlobalPool>() && layer.source.has("poolingDimensions") &&
      layer.source.get<Sizes>("poolingDimensions", size_from_zero).size() + 1 != input.rank()) {
    layer.source.fail_as_unsupported("poolingDimensions");
  }
  if (layer.is<LossLayer>()) require_image(input);
  if (!is_convolution(layer) && !layer.is<Dense, LSTM, Output, BatchNorm>()) return;
  const Index width = is_flattened ? input.elements() : input[0];
  const Index saved =
      layer.source.get_or(layer.is<BatchNorm>() ? "nout" : "nin", width, size_from_zero);
  if (saved != width) {
    throw InputError(
        fmt::format("it takes {} inputs, but its input is {}", saved, to_string(input)));
  }
}

/// With a stride, Deeplearning4j's Same pads by the length, and Lamina's does not.
Padding1D padding_at(Index steps, Padding1D saved, WindowAxis axis, Findings& findings) {
  if (saved.kind != Padding1D::Kind::same) return saved;
  const auto windows_at = [&](Index length) {
    axis.input = length;
    return padded_to_same(axis);
  };
  if (const auto padding = step_padding(windows_at, steps, findings)) return *padding;
  throw InputError(fmt::format(
      "on {} steps, its mode Same pads {} at the start and {} at the end, which none of Lamina's "
      "paddings does; give another number of steps",
      steps, windows_at(steps).before, windows_at(steps).after));
}

/// A dense layer acts at each step of a sequence. An output's loss follows as a layer of its own.
template <class Settings>
Conv1D at_each_step(const Settings& dense, std::optional<Activation> activation) {
  return {.n_out = dense.n_out,
          .kernel = 1,
          .bias = dense.bias,
          .activation = activation,
          .l1 = dense.l1,
          .l2 = dense.l2,
          .weight_decay = dense.weight_decay};
}

LayerConfig config_for(LayerConfig config, const Shape& input, Findings& findings) {
  if (!is_sequence(input)) return config;
  if (const auto* dense = config.get_if<Dense>()) return at_each_step(*dense, dense->activation);
  if (const auto* head = config.get_if<Output>()) return at_each_step(*head, std::nullopt);
  if (auto* conv = config.get_if<Conv1D>()) {
    conv->padding = padding_at(
        input[1], conv->padding,
        {.kernel = conv->kernel, .stride = conv->stride, .dilation = conv->dilation}, findings);
  }
  if (auto* pool = config.get_if<Pool1D>()) {
    pool->padding = padding_at(input[1], pool->padding,
                               {.kernel = pool->kernel, .stride = *pool->stride}, findings);
  }
  return config;
}

/// Only a layer that sees rows, or steps or pixels as rows, has its softmax where ours is.
void check_softmax(const SavedLayer& layer, const Layer& added) {
  if (added.activation != Activation::softmax || added.output_shape.rank() == 1 ||
      layer.is<Dense, LossLayer>())
    return;
  throw InputError(
      "its softmax is over an image or a sequence, where Lamina's runs along another axis");
}

void finish_embedding(const SavedLayer& layer, Draft& draft) {
  if (layer.kind == "EmbeddingLayer" && draft.shape_of(network_input) == Shape{1}) {
    draft.add(layer.name + "_row", GlobalPool{}, {draft.last()});
  }
  const Activation activation = saved_activation(layer);
  if (activation == Activation::identity) return;
  check_softmax(layer, draft.layer(draft.add(layer.name + "_activation",
                                             ActivationLayer{activation}, {draft.last()})));
}

/// Deeplearning4j's has a slope of 1/5, and ours one of 1/6.
void add_hard_sigmoid(const SavedLayer& layer, Draft& draft) {
  const Index steeper = draft.add_scaling(layer.name + "_scaled", draft.last(), {.scale = {1.2}});
  draft.add(layer.name + "_activation", ActivationLayer{Activation::hard_sigmoid}, {steeper});
}

}  // namespace

void add_saved_layer(SavedLayer& layer, Draft& draft, Findings& findings) {
  const Shape input = draft.shape_of(draft.last());
  check_input(layer, input);
  if (layer.dropout > 0) draft.add(layer.name + "_dropout", Dropout{layer.dropout}, {draft.last()});
  if (layer.depthwise) draft.add(layer.name + "_depthwise", *layer.depthwise, {draft.last()});
  layer.index = draft.add(layer.name, config_for(layer.config, input, findings), {draft.last()});
  check_softmax(layer, draft.layer(layer.index));
  if (layer.is<Embedding>()) finish_embedding(layer, draft);
  if (const Margins& rest = layer.afterwards.cropping; !is_empty(rest)) {
    draft.add(layer.name + "_cropped", Crop2D{rest}, {draft.last()});
  }
  if (applies_hard_sigmoid(layer)) add_hard_sigmoid(layer, draft);
  if (layer.is_rnn_output()) {
    const Output& head = *layer.config.get_if<Output>();
    draft.add(
        layer.name + "_loss",
        LossLayer{
            .activation = head.activation, .loss = head.loss, .class_weights = head.class_weights},
        {draft.last()});
  }
  if (layer.afterwards.takes_last_step) {
    require_sequence(draft.shape_of(draft.last()));
    add_step(draft, draft.last(), draft.shape_of(draft.last())[1] - 1, findings);
  }
  if (layer.afterwards.direction_factor != 0) {
    add_sum_of_halves(draft, draft.last(), layer.afterwards.direction_factor);
  }
}

}  // namespace lamina::converters
